// A quick look through nested lists, which Python would take longer over than numpy's conversion.
#include <algorithm>

#include "convert.hpp"

namespace gramfit::bindings {
namespace {

/// Whether numpy converts this faithfully: it holds no mask, and no integer above `largest`.
bool is_plain(PyObject* value, long long largest, int depth) {
  if (PyFloat_Check(value)) return true;
  if (PyLong_Check(value)) {
    int overflow = 0;
    const long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    return overflow == 0 && -largest <= number && number <= largest;
  }
  if (depth == 0 || !(PyList_Check(value) || PyTuple_Check(value))) return false;
  const std::span items(PySequence_Fast_ITEMS(value), PySequence_Fast_GET_SIZE(value));
  return std::ranges::all_of(items,
                             [&](PyObject* item) { return is_plain(item, largest, depth - 1); });
}

}  // namespace

void bind_lists(py::module_& module) {
  module.def("is_plain", [](py::handle values, long long largest) {
    return is_plain(values.ptr(), largest, 2);
  });
}

}  // namespace gramfit::bindings

// Between Python objects and the core's views. Arrays are never copied on the way in.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <gramfit/gramfit.hpp>
#include <span>
#include <vector>

#include "gil.hpp"

namespace gramfit::bindings {

namespace py = pybind11;
using py::literals::operator""_a;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;

/// An aligned array of one or two dimensions and a native type that the core reads, which if
/// it is of 64-bit integers may be masked; an `ArrowColumn`; or the tuple (codes, levels, first
/// level) of some indicator columns, with a fourth item if they are multiplied by a column.
DenseView to_dense(py::handle block);

/// A dense block, a list of them, or the tuple (format, rows, cols, outer, inner, values).
MatrixView to_matrix(py::handle matrix);

/// A dict, or None.
py::object to_record(const std::optional<Domain>& domain);

/// `Data`, with the arrays that it points into kept alive.
struct HeldData {
  Data data;
  Owned owners;
};

template <class T, int Flags>
std::span<const T> to_span(const py::array_t<T, Flags>& values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  py::array_t<T> array(std::ssize(values));
  std::ranges::copy(values, array.mutable_data());  // numpy's own copy would give up the GIL
  return array;
}

/// A getter that gives a vector member as an array.
template <class Owner, class T>
auto as_array(std::vector<T> Owner::* member) {
  return [member](const Owner& owner) { return to_array(owner.*member); };
}

/// Answers Python's signals, such as Ctrl-C.
inline Execution interruptible(int threads) {
  return {threads, [] {
            const GilRetaken held;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            return false;
          }};
}

/// Calls `work(execution)` without the GIL, and lets Python's signal handlers interrupt it.
template <class Work>
auto released(int threads, const Work& work) {
  const Execution execution = interruptible(threads);
  const GilReleased free;
  return work(execution);
}

void bind_errors(py::module_& module);
void bind_data(py::module_& module);
void bind_lists(py::module_& module);
void bind_fit(py::module_& module);
void bind_many_fits(py::module_& module);
void bind_selection(py::module_& module);
void bind_inference(py::module_& module);
void bind_panel(py::module_& module);
void bind_robust_subsets(py::module_& module);

}  // namespace gramfit::bindings

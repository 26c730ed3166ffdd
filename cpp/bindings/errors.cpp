// The core's exceptions as Python's.
#include <array>
#include <new>

#include "convert.hpp"

namespace gramfit::bindings {
namespace {

py::object make(const char* name, const std::exception& error) {
  return py::module_::import("gramfit.exceptions").attr(name)(error.what());
}

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const BadValue& error) {
    constexpr std::array kArguments{"X", "y", "sample_weight"};
    const py::object raised = make("BadValueError", error);
    raised.attr("argument") = kArguments.at(static_cast<std::size_t>(error.argument));
    raised.attr("row") = error.row < 0 ? py::none() : py::cast(error.row);
    raised.attr("column") = error.column;
    py::set_error(py::type::handle_of(raised), raised);
  } catch (const Divergence& error) {
    const py::object raised = make("DivergenceError", error);
    raised.attr("largest_stable_rate") = error.largest_stable_rate;
    py::set_error(py::type::handle_of(raised), raised);
  } catch (const TooLarge& error) {
    py::set_error(PyExc_MemoryError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError,
                    "there is not enough memory. Free some, or use less data at a time.");
  }
}

}  // namespace

void bind_errors(py::module_& /*module*/) { py::register_local_exception_translator(translate); }

}  // namespace gramfit::bindings

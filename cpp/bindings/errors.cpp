// The core's exceptions as Python's.
#include <new>
#include <utility>

#include "convert.hpp"

namespace gramfit::bindings {
namespace {

using namespace pybind11::literals;

/// Raises a class of gramfit.exceptions, which words the message from these parts.
template <class... Facts>
void raise_as(const char* name, const Diagnosis& parts, Facts&&... facts) {
  const py::object type = py::module_::import("gramfit.exceptions").attr(name);
  py::set_error(type, type(parts.problem, parts.remedy, "subject"_a = parts.subject,
                           std::forward<Facts>(facts)...));
}

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const BadValue& error) {
    raise_as("BadValueError", error, "row"_a = error.row < 0 ? py::none() : py::cast(error.row),
             "column"_a = error.column,
             "flat"_a = error.argument != BadValue::Argument::x && error.column == 0);
  } catch (const InvalidInput& error) {
    raise_as("InputError", error);
  } catch (const Divergence& error) {
    raise_as("DivergenceError", {"", error.what(), ""},
             "largest_stable_rate"_a = error.largest_stable_rate);
  } catch (const TooLarge& error) {
    raise_as("TooLargeError", error);
  } catch (const std::bad_alloc&) {
    raise_as("TooLargeError",
             {"", "there is not enough memory", "Free some, or use less data at a time"});
  }
}

}  // namespace

void bind_errors(py::module_& /*module*/) { py::register_local_exception_translator(translate); }

}  // namespace gramfit::bindings

// Standard errors and diagnostics.
#include "convert.hpp"

namespace gramfit::bindings {

void bind_inference(py::module_& /*module*/) {}

}  // namespace gramfit::bindings

// gramfit._core: converts and forwards, with no logic of its own.
#include "convert.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace gramfit::bindings;
  bind_errors(module);
  bind_data(module);
  bind_lists(module);
  bind_fit(module);
  bind_selection(module);
  bind_inference(module);
  bind_panel(module);
  bind_robust_subsets(module);
  bind_many_fits(module);
  module.def("available_threads", &gramfit::available_threads);
  module.def("instruction_set", &gramfit::instruction_set);
  module.def("instruction_sets", &gramfit::instruction_sets);
}

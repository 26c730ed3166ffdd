// Fixed effects and instruments.
#include "convert.hpp"

namespace gramfit::bindings {

void bind_panel(py::module_& module) {
  py::class_<AbsorbedFactor>(module, "AbsorbedFactor")
      .def_property_readonly("effects", as_array(&AbsorbedFactor::effects))
      .def_readonly("n_levels", &AbsorbedFactor::levels);

  py::class_<PanelFit>(module, "PanelFit")
      .def_readonly("summary", &PanelFit::summary)
      .def_readonly("first_stage", &PanelFit::first_stage)
      .def_property_readonly("coef", as_array(&PanelFit::coef))
      .def_readonly("intercept", &PanelFit::intercept)
      .def_readonly("factors", &PanelFit::factors)
      .def_property_readonly("domain", [](const PanelFit& fit) { return to_record(fit.domain); })
      .def_readonly("n_singletons", &PanelFit::singletons)
      .def_readonly("n_redundant", &PanelFit::redundant)
      .def_readonly("within_r2", &PanelFit::within_r2)
      .def_readonly("constant_within", &PanelFit::constant_within)
      .def_readonly("sargan", &PanelFit::sargan)
      .def_readonly("sargan_df", &PanelFit::sargan_df)
      .def_readonly("wu_hausman", &PanelFit::wu_hausman)
      .def_readonly("plan", &PanelFit::plan);

  using Codes = py::array_t<std::int32_t, py::array::c_style>;
  module.def(
      "fit_panel", [](const HeldData& held, const std::vector<std::pair<Codes, Index>>& factors,
                      Index endogenous, Index instruments, bool fit_intercept,
                      const ErrorModel& errors, int threads) {
        PanelModel model{{}, endogenous, instruments, fit_intercept};
        for (const auto& [codes, levels] : factors)
          model.factors.push_back({to_span(codes), levels});
        return released(threads,
                        [&](const auto& how) { return fit_panel(held.data, model, errors, how); });
      });
}

}  // namespace gramfit::bindings

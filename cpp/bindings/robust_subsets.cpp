// What cures the faults that a check finds: robust fits, and subsets of the columns.
#include "convert.hpp"

namespace gramfit::bindings {
namespace {

void bind_robust(py::module_& module) {
  py::class_<RobustOptions>(module, "RobustOptions")
      .def(py::init([](bool bisquare, std::optional<double> threshold, bool fit_intercept,
                       double tol, Index max_iter) {
        const RobustOptions options{bisquare ? Loss::bisquare : Loss::huber, threshold,
                                    fit_intercept, tol, max_iter};
        validate_robust(options);
        return options;
      }));
  py::class_<RobustFit>(module, "RobustFit")
      .def_readonly("fit", &RobustFit::fit)
      .def_property_readonly("scales", as_array(&RobustFit::scales))
      .def_property_readonly("weights", as_array(&RobustFit::weights))
      .def_readonly("summaries", &RobustFit::summaries);
  module.def("fit_robust", [](const HeldData& held, const RobustOptions& options, int threads) {
    return released(threads,
                    [&](const Execution& how) { return fit_robust(held.data, options, how); });
  });
}

void bind_subsets(py::module_& module) {
  using Method = SubsetOptions::Method;
  using Criterion = SubsetOptions::Criterion;
  py::enum_<Method>(module, "Method")
      .value("auto", Method::automatic)
      .value("exact", Method::exact)
      .value("forward", Method::forward)
      .value("backward", Method::backward);
  py::enum_<Criterion>(module, "Criterion")
      .value("bic", Criterion::bic)
      .value("aic", Criterion::aic)
      .value("adjusted_r2", Criterion::adjusted_r2)
      .value("cv", Criterion::cv);
  py::class_<SubsetOptions>(module, "SubsetOptions")
      .def(py::init<std::optional<Index>, Method, Criterion, bool, std::vector<Index>, Index,
                    bool>());
  py::class_<SubsetPath>(module, "SubsetPath")
      .def_readonly("subsets", &SubsetPath::subsets)
      .def_property_readonly("rss", as_array(&SubsetPath::rss))
      .def_property_readonly("criterion", as_array(&SubsetPath::criterion))
      .def_readonly("chosen", &SubsetPath::chosen)
      .def_readonly("proved", &SubsetPath::proved);
  py::class_<SubsetFit>(module, "SubsetFit")
      .def_readonly("fit", &SubsetFit::fit)
      .def_readonly("paths", &SubsetFit::paths);
  module.def("best_subset", [](const HeldData& held, const SubsetOptions& options, int threads) {
    return released(threads,
                    [&](const Execution& how) { return best_subset(held.data, options, how); });
  });
  module.def("best_subset",
             [](const std::vector<Moments>& folds, const SubsetOptions& options, int threads) {
               return released(
                   threads, [&](const Execution& how) { return best_subset(folds, options, how); });
             });
}

}  // namespace

void bind_robust_subsets(py::module_& module) {
  py::module_ robust_subsets = module.def_submodule("robust_subsets");
  bind_robust(robust_subsets);
  bind_subsets(robust_subsets);
}

}  // namespace gramfit::bindings

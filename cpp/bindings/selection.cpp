// Paths and cross-validation.
#include <utility>

#include "convert.hpp"

namespace gramfit::bindings {
namespace {

/// The test rows, and the training rows or None for all others.
using HeldSplits = std::vector<std::pair<Indices, std::optional<Indices>>>;

Search make_search(Grid grid, std::vector<double> l1_ratios, Index folds, bool one_standard_error,
                   bool shuffle, bool alpha_per_target, bool keeps_residuals) {
  return {std::move(grid),
          std::move(l1_ratios),
          folds,
          {},
          one_standard_error ? Rule::one_standard_error : Rule::least_error,
          shuffle,
          alpha_per_target,
          keeps_residuals,
          /*keeps_curves=*/false};
}

/// For a member that is large, so that the array shares it with its owner.
template <class Owner>
auto as_shared_array(std::vector<double> Owner::* member) {
  return [member](const py::object& owner) {
    const std::vector<double>& values = owner.cast<const Owner&>().*member;
    return py::array_t<double>(std::ssize(values), values.data(), owner);
  };
}

}  // namespace

void bind_selection(py::module_& module) {
  py::class_<Grid>(module, "Grid")
      .def(py::init<std::vector<double>, Index, std::optional<double>, bool>(), py::arg(),
           py::arg(), py::arg(), py::arg("finds_gaps") = false);
  py::class_<Search>(module, "Search")
      .def(py::init(&make_search), py::arg(), py::arg(), py::arg(), py::arg(), py::arg(),
           py::arg("alpha_per_target") = false, py::arg("keeps_residuals") = false);

  py::class_<Convergence>(module, "Convergence")
      .def_property_readonly("converged",
                             [](const Convergence& c) { return c.stop != Stop::max_iter; })
      .def_readonly("iterations", &Convergence::iterations)
      .def_readonly("accuracy", &Convergence::accuracy);

  py::class_<Path>(module, "Path")
      .def_property_readonly("alphas", as_array(&Path::alphas))
      .def_property_readonly("coefs", as_shared_array(&Path::coefs))
      .def_property_readonly("intercepts", as_array(&Path::intercepts))
      .def_property_readonly("scales", as_array(&Path::scales))
      .def_readonly("iterations", &Path::iterations)
      .def_property_readonly("dual_gaps", as_array(&Path::dual_gaps))
      .def_readonly("convergence", &Path::convergence)
      .def_readonly("plan", &Path::plan);

  py::class_<Choice>(module, "Choice")
      .def_readonly("alpha", &Choice::alpha)
      .def_readonly("l1_ratio", &Choice::l1_ratio)
      .def_property_readonly("alphas", as_array(&Choice::alphas))
      .def_property_readonly("errors", as_array(&Choice::errors))
      .def_property_readonly("mean_errors", as_array(&Choice::mean_errors))
      .def_property_readonly("standard_errors", as_array(&Choice::standard_errors));

  py::class_<Selection>(module, "Selection")
      .def_readonly("fit", &Selection::fit)
      .def_readonly("choices", &Selection::choices)
      .def_property_readonly("target_errors", as_array(&Selection::target_errors))
      .def_property_readonly("target_curves", as_array(&Selection::target_curves))
      .def_property_readonly("residuals", as_shared_array(&Selection::residuals))
      .def_readonly("convergence", &Selection::convergence)
      .def_readonly("plan", &Selection::plan);

  module.def(
      "fit_path", [](const HeldData& held, const Options& options, const Grid& grid, int threads) {
        return released(
            threads, [&](const Execution& how) { return fit_path(held.data, options, grid, how); });
      });
  module.def("fit_path_moments",
             [](const Moments& moments, const Options& options, const Grid& grid, int threads) {
               return released(threads, [&](const Execution& how) {
                 return fit_path(moments, options, grid, how);
               });
             });
  module.def("fit_each", [](const HeldData& held, const Options& options,
                            const std::vector<double>& alphas, int threads) {
    return released(
        threads, [&](const Execution& how) { return fit_each(held.data, options, alphas, how); });
  });
  module.def("fit_each", [](const Moments& moments, const Options& options,
                            const std::vector<double>& alphas, int threads) {
    return released(threads,
                    [&](const Execution& how) { return fit_each(moments, options, alphas, how); });
  });
  module.def("with_start", [](Options options, const Doubles& coef) {
    options.descent.start.assign(coef.data(), coef.data() + coef.size());
    return options;
  });
  module.def("assign_folds",
             [](const HeldData& held, Index folds, std::optional<Index> consecutive_rows) {
               return to_array(assign_folds(held.data, {folds, 0, consecutive_rows}));
             });
  module.def("cross_validate", [](const HeldData& held, const Options& options, Search search,
                                  const HeldSplits& splits, int threads) {
    for (const auto& [test, train] : splits) {
      Split& split = search.splits.emplace_back(Split{to_span(test)});
      if (train) split.train = to_span(*train);
    }
    return released(threads, [&](const Execution& how) {
      return cross_validate(held.data, options, search, how);
    });
  });
  module.def("cross_validate_moments", [](const std::vector<Moments>& folds, const Options& options,
                                          const Search& search, int threads) {
    return released(
        threads, [&](const Execution& how) { return cross_validate(folds, options, search, how); });
  });
}

}  // namespace gramfit::bindings

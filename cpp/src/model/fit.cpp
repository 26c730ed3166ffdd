// Choosing a solver for the data, and finishing its result.
#include "gramfit/fit.hpp"

#include <limits>

#include "direct/dual.hpp"
#include "direct/ladder.hpp"
#include "model/objective.hpp"

namespace gramfit {
namespace detail {
namespace {

/// Up to this many columns the normal equations are cheap for any number of rows.
constexpr Index kFewColumns = 100;

Fit with_scores(Fit fit, bool fit_intercept) {
  const auto spare = static_cast<double>(fit.rows - (fit_intercept ? 1 : 0));
  for (Solution& model : fit.targets) {
    const double unexplained = model.tss > 0 ? model.rss / model.tss : model.rss > 0 ? 1 : 0;
    const double freedom = spare - static_cast<double>(model.rank);
    model.r2 = 1 - unexplained;
    model.adjusted_r2 =
        freedom > 0 ? 1 - unexplained * spare / freedom : std::numeric_limits<double>::quiet_NaN();
  }
  return fit;
}

Fit solve_directly(Measurement measured, const Options& options, Team& team) {
  require_observations(measured.sums->rows);
  const ModelSums sums(*measured.sums, options.fit_intercept);
  auto& solved = measured.coefficients;
  if (!solved) solved = solve_normal_equations(sums, options, false, team);
  Fit fit = to_fit(sums, solved.value(), options);
  fit.moments = Moments(measured.sums);
  return fit;
}

Fit solve(const Dataset& data, const Options& options, Team& team) {
  if (data.features() > std::max(data.rows(), kFewColumns)) {
    if (auto fit = Dual(data, options, team).solve()) return *std::move(fit);
  }
  return solve_directly(measure(data, {0, data.rows()}, options, team), options, team);
}

}  // namespace
}  // namespace detail

Fit fit(const Data& data, const Options& options, const Execution& execution) {
  detail::Team team(execution);
  const detail::Dataset dataset(data);
  detail::check_options(options, dataset.features());
  return detail::with_scores(detail::solve(dataset, options, team), options.fit_intercept);
}

Fit fit(const Moments& moments, const Options& options, const Execution& execution) {
  detail::Team team(execution);
  detail::check_options(options, moments.features());
  return detail::with_scores(detail::solve_directly({moments.sums(), std::nullopt}, options, team),
                             options.fit_intercept);
}

Line fit_line(const DenseView& x, const DenseView& y, const Execution& execution) {
  if (x.cols != 1 || y.cols != 1) throw InvalidInput("fit_line takes one column of x and one of y");
  const Solution line = fit({x, y}, {.solver = Solver::summation}, execution).targets.front();
  if (line.rank == 0) {
    throw InvalidInput("all x are equal, so the slope is undefined; give at least two different x");
  }
  return {line.coef.front(), line.intercept, line.r2};
}

}  // namespace gramfit

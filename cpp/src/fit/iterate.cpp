#include "fit/iterate.hpp"

#include <algorithm>
#include <cmath>

#include "fit/constrained.hpp"
#include "penalty/penalty.hpp"
#include "problem/relations.hpp"
#include "solvers/conjugate_gradient.hpp"
#include "solvers/coordinate_descent.hpp"
#include "solvers/gradient_descent.hpp"

namespace gramfit::detail {
namespace {

/// Whether a ridge, the same for every column, is too weak to show above rounding. Its solution is
/// then that of least norm, which descent finds only by giving collinear columns equal steps.
bool is_negligible_ridge(const Penalty& penalty, const Statistics& statistics) {
  if (!is_penalised(penalty) || !is_smooth(penalty)) return false;
  if (penalty.standardize || !penalty.factors.empty()) return false;
  std::vector<double> squares;
  for (Index j = 0; j < statistics.features(); ++j) {
    if (!statistics.constant[j]) squares.push_back(statistics.squares[j]);
  }
  if (squares.empty()) return false;
  const auto typical = squares.begin() + std::ssize(squares) / 2;
  std::ranges::nth_element(squares, typical);
  return ridge_alpha(penalty, statistics.weight) < 1e-9 * *typical;
}

}  // namespace

Attempt<Fit> descend_by_coordinates(const CoordinateProblem& problem, const Options& options,
                                    Index max_columns, ThreadPool& pool) {
  Attempt<Fit> result{{.rows = problem.statistics().rows}, 0};
  for (Index t = 0; t < problem.statistics().targets() && is_accepted(result.error); ++t) {
    auto [model, error] = coordinate_descent(problem, t, options, max_columns, pool);
    result.answer.targets.push_back(std::move(model));
    result.error = std::max(result.error, error);
  }
  if (is_accepted(result.error) && !is_penalised(options.penalty))
    find_free_dependence(result.answer, problem, options.penalty, pool);
  return result;
}

Attempt<Fit> descend_by_gradients(const Problem& problem, Solver solver, Options options,
                                  bool is_last, ThreadPool& pool) {
  const Statistics& statistics = problem.statistics();
  const std::optional<double> rate = options.descent.learning_rate;
  std::optional<LinearDependence> dependence;
  if (is_least_squares(options.penalty)) {
    dependence = rate ? problem.dependence() : find_dependence(problem, options, pool);
  }
  Fit fit{.rows = statistics.rows};
  if (dependence) {
    if (!is_last && dependence->inconclusive) return {};
    fit.collinear = dependence->collinear;
    options.descent.tol *= dependence->tolerance_factor;
    if (!fit.collinear.empty() || std::ranges::count(statistics.constant, true) > 0) {
      fit.domain = domain_of(statistics, dependence->combinations, dependence->slack);
    }
  }
  const std::vector<Index> collinear = !rate && is_negligible_ridge(options.penalty, statistics)
                                           ? find_dependence(problem, options, pool).collinear
                                           : fit.collinear;
  for (Index t = 0; t < statistics.targets(); ++t) {
    Solution& model = fit.targets.emplace_back(
        solver == Solver::conjugate_gradient
            ? conjugate_gradient(problem, t, options, collinear, pool)
        : rate ? textbook_descent(problem, t, options, *rate, pool)
               : accelerated_descent(problem, t, options, collinear, pool));
    model.rank = dependence ? dependence->rank : Solution::kUnknownRank;
  }
  return {std::move(fit), 0};
}

}  // namespace gramfit::detail

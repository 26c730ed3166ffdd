#include "fit/iterate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/rounding.hpp"
#include "fit/constrained.hpp"
#include "penalty/penalty.hpp"
#include "problem/relations.hpp"
#include "solvers/conjugate_gradient.hpp"
#include "solvers/coordinate_descent.hpp"
#include "solvers/gradient_descent.hpp"

namespace gramfit::detail {
namespace {

/// A ridge under this fraction of a column's squares is lost in the rounding of its gradient.
constexpr double kNegligibleRidge = 1e-9;
/// Nearly dependent columns may cost an iterative fit this much of its largest term.
constexpr double kWorstHiddenError = 1e-4;

bool has_converged(const Solution& model) { return model.stop == Stop::converged; }

/// The greatest error of the fits that claim to have converged, relative to their largest term or
/// to the target, should their true gradient lie along the direction of least curvature.
double hidden_error(const Problem& problem, std::span<const Solution> models,
                    const Options& options, const LinearDependence& dependence) {
  if (!std::ranges::any_of(models, has_converged)) return 0;
  if (dependence.inconclusive) return std::numeric_limits<double>::infinity();
  if (dependence.collinear.empty() && dependence.tolerance_factor == 1) return 0;
  const Statistics& statistics = problem.statistics();
  const std::vector<Term> terms = terms_of(statistics, options.penalty);
  KktCheck kkt(statistics, Problem::kNoTarget, terms, options.penalty);
  // A negligible ridge is met by scaling the steps, which needs it in all the collinear columns.
  const auto penalised =
      std::ranges::count_if(dependence.collinear, [&](Index j) { return kkt.l2(terms[j]) > 0; });
  if (penalised > 0 &&
      (penalised < std::ssize(dependence.collinear) || options.descent.learning_rate))
    return std::numeric_limits<double>::infinity();
  double worst = 0;
  for (Index t = 0; t < statistics.targets() && dependence.tolerance_factor < 1; ++t) {
    if (!has_converged(models[t])) continue;
    const Array coef(models[t].coef.begin(), models[t].coef.end());
    const Array correlation = problem.correlation(t, coef);
    kkt.calibrate(terms, coef);
    const double size = std::max(kkt.largest_term(), std::sqrt(models[t].tss));
    for (Index j = 0; j < statistics.features() && size > 0; ++j) {
      if (terms[j].norm == 0) continue;
      const double slope = std::abs(kkt.kkt_residual(terms[j], coef[j], correlation[j]));
      worst = std::max(worst, slope / (size * std::sqrt(kkt.curvature(terms[j]))) + kEpsilon);
    }
  }
  return 100 * worst / dependence.tolerance_factor;
}

Fit fit_of(std::vector<Solution> models, const Statistics& statistics,
           const std::optional<LinearDependence>& dependence) {
  Fit fit;
  fit.rows = statistics.rows;
  fit.targets = std::move(models);
  for (Solution& model : fit.targets)
    model.rank = dependence ? dependence->rank : Solution::kUnknownRank;
  if (!dependence) return fit;
  fit.collinear = dependence->collinear;
  if (!fit.collinear.empty() || std::ranges::count(statistics.constant, true) > 0)
    fit.domain = domain_of(statistics, dependence->combinations, dependence->slack);
  return fit;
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

Attempt<Fit> descend_by_gradients(const Problem& problem, Solver solver, const Options& options,
                                  bool is_last, ThreadPool& pool, std::span<const Index> refined) {
  const Statistics& statistics = problem.statistics();
  const std::optional<double> rate = options.descent.learning_rate;
  const bool conjugate = solver == Solver::conjugate_gradient;
  ConjugateGradients conjugate_gradients(problem, options, pool);
  std::vector<Solution> models;
  LinearDependence dependence{Solution::kUnknownRank, {}};
  const auto descend = [&] {
    Options own = options;
    own.descent.tol *= dependence.tolerance_factor;
    if (conjugate)
      return conjugate_gradients.solve(dependence.collinear, own.descent.tol, !is_last);
    std::vector<Solution> found;
    found.reserve(statistics.targets());
    for (Index t = 0; t < statistics.targets(); ++t) {
      found.push_back(rate ? textbook_descent(problem, t, own, *rate, pool)
                           : accelerated_descent(problem, t, own, dependence.collinear, pool));
    }
    return found;
  };
  const auto examine = [&] {
    const Penalty& penalty = options.penalty;
    if (lasso_strength(penalty, statistics.weight) > 0) return;
    std::vector<Index> weak = weakly_penalised(statistics, penalty, kNegligibleRidge);
    if (is_least_squares(penalty) || (weak.size() > 1 && !std::ranges::includes(refined, weak)))
      dependence = conjugate_gradients.find_dependence(std::move(weak), conjugate);
  };
  const auto error = [&] { return hidden_error(problem, models, options, dependence); };

  if (rate) {
    // The textbook's steps are often few, so the columns are examined only if they converge.
    models = descend();
    if (std::ranges::any_of(models, has_converged)) {
      examine();
      if (error() > 100 * options.descent.tol) models = descend();
    }
  } else {
    examine();
    if (!is_last && dependence.inconclusive) return {};
    models = descend();
    if (models.empty()) return {};
  }
  // Least squares that iterates by default is left to the refinement that follows.
  const bool judged = options.solver != Solver::automatic || is_penalised(options.penalty);
  if (judged && dependence.unfinished) {
    for (Solution& model : models) model.stop = Stop::max_iter;
  }
  const double allowed = std::max(kWorstHiddenError, 100 * options.descent.tol);
  const double rounding = judged ? kAcceptedError * error() / allowed : 0;

  std::optional<LinearDependence> reported;
  if (is_least_squares(options.penalty))
    reported = rate ? problem.dependence() : std::move(dependence);
  return {fit_of(std::move(models), statistics, reported), rounding};
}

}  // namespace gramfit::detail

#include "fit/solve.hpp"

#include <algorithm>
#include <array>

#include "fit/block_refinement.hpp"
#include "fit/checked_moments.hpp"
#include "fit/domain.hpp"
#include "fit/iterate.hpp"
#include "fit/plan.hpp"
#include "fit/precision.hpp"
#include "fit/scores.hpp"
#include "fit/ties.hpp"
#include "moments/accumulate.hpp"
#include "moments/levels.hpp"
#include "penalty/penalty.hpp"
#include "problem/chunk_problem.hpp"
#include "problem/column_problem.hpp"
#include "problem/moments_problem.hpp"
#include "problem/partial_gram_problem.hpp"
#include "solvers/coordinate_descent.hpp"
#include "solvers/dual.hpp"
#include "solvers/elimination.hpp"

namespace gramfit::detail {
namespace {

/// Adds the plan and the scores to an accepted attempt. `centred_problem` gives the data as a model
/// with an intercept sees it, should the fit have no moments.
template <class MakeProblem>
Attempt<Fit> with_scores(Attempt<Fit> result, const Plan& plan, const Options& options,
                         const MakeProblem& centred_problem, ThreadPool& pool) {
  if (!is_accepted(result.error)) return result;
  Fit& fit = result.answer;
  fit.plan = plan;
  fit.solver = plan.solver;
  for (Solution& model : fit.targets) {
    const double shift = zero_median_levels(model.coef, options, options.penalty.alpha);
    const Extended intercept = Extended::sum(model.intercept, shift);
    model.intercept = intercept.high;
    model.correction += intercept.low;
    if (!is_linear_solve(plan.solver, options.penalty)) model.rank = columns_in_use(model);
  }
  // Elimination has set its own totals, and must not expand its moments.
  const bool by_level = plan.route == Route::levels;
  if (!options.fit_intercept && !fit.moments) {
    centre_totals(fit, centred_problem(), options, pool);
  } else if (!options.fit_intercept && !by_level) {
    centre_totals(fit, MomentsProblem(*fit.moments->sums(), true, plan.precision, pool), options,
                  pool);
  }
  set_scores(fit, options.fit_intercept);
  // A direct solve has looked already, while it had its factor.
  if (!is_direct(plan.solver)) find_noise_columns(fit, options, nullptr, pool);
  return result;
}

Attempt<Fit> solve_directly(CheckedMoments checked, const Plan& plan, const Options& options,
                            ThreadPool& pool) {
  const ModelMoments sums(*checked.sums, options.fit_intercept);
  std::unique_ptr<Factor> factor;
  auto& solved = checked.coefficients;
  if (!solved && plan.solver == Solver::summation) solved = solve_by_summation(sums);
  if (!solved) {
    factor = plan.precision == Precision::standard
                 ? Factor::in_double(sums.system(options.penalty), pool)
                 : sums.factor(options.penalty, pool, sums->targets());
    if (!factor) return {};
    solved = solve_normal_equations(sums, *factor, options.penalty, pool);
  }
  Fit fit = to_fit(sums, *solved, options);
  fit.moments = Moments(checked.sums, options.fit_intercept);
  find_noise_columns(fit, options, factor.get(), pool);
  return {std::move(fit), 0};
}

Attempt<Fit> solve_moments(CheckedMoments checked, const Plan& plan, const Options& options,
                           ThreadPool& pool) {
  require_observations(checked.sums->rows);
  if (is_direct(plan.solver)) return solve_directly(std::move(checked), plan, options, pool);
  const MomentsProblem problem(*checked.sums, options.fit_intercept, plan.precision, pool);
  Attempt<Fit> result =
      plan.solver == Solver::coordinate_descent
          ? descend_by_coordinates(problem, options, checked.sums->features(), pool)
          : descend_by_gradients(problem, plan.solver, options, true, pool);
  result.answer.moments = Moments(checked.sums, options.fit_intercept);
  return result;
}

Attempt<Fit> by_moments(const Dataset& data, const Plan& plan, const Options& options,
                        ThreadPool& pool) {
  const Range all{0, data.rows()};
  if (is_linear_solve(plan.solver, options.penalty)) {
    auto [checked, error] = checked_moments(data, all, plan.precision, options, pool);
    return is_accepted(error) ? solve_moments(std::move(checked), plan, options, pool)
                              : Attempt<Fit>();
  }
  const auto sums = std::make_shared<MomentsData>(accumulate(data, all, plan.precision, pool));
  Attempt<Fit> result = solve_moments({sums, std::nullopt}, plan, options, pool);
  Fit& fit = result.answer;
  if (is_accepted(result.error) && plan.precision == Precision::standard &&
      is_nearly_exact(*sums, fit)) {
    std::vector<ExtendedVector> coefs;
    coefs.reserve(fit.targets.size());
    for (const Solution& model : fit.targets) coefs.emplace_back(model.coef);
    restore_residuals(data, all, coefs, *sums, pool);
    const ModelMoments restored(*sums, options.fit_intercept);
    for (Index t = 0; t < sums->targets(); ++t)
      fit.targets[t].rss = restored.solution(t, coefs[t]).rss;
  }
  return result;
}

/// Unless `is_last`, it gives up once the next plan would have been cheaper.
Attempt<Fit> by_columns(const ColumnProblem& problem, const Dataset& data, const Plan& plan,
                        Options options, bool is_last, ThreadPool& pool) {
  if (plan.solver == Solver::coordinate_descent) {
    return descend_by_coordinates(problem, options, data.features() / (is_last ? 1 : 2), pool);
  }
  constexpr double kRounding = 1e-14;
  if (!is_last && iterates_to_rounding(data, options)) options.descent.tol = kRounding;
  const auto asked = static_cast<double>(options.descent.max_iter);
  const double budget = is_last ? asked : steps_of_direct_solve(data).value_or(asked);
  if (budget < asked) options.descent.max_iter = static_cast<Index>(budget);
  const bool least_squares = is_least_squares(options.penalty);
  // Only sparse data has few enough dense columns to examine them all.
  const bool refines =
      !options.descent.learning_rate &&
      (least_squares || (is_smooth(options.penalty) && data.x().sparse() != nullptr));
  std::vector<Index> block;
  if (refines && !least_squares) block = ridge_block(problem.statistics(), options.penalty);
  Attempt<Fit> result =
      descend_by_gradients(problem, plan.solver, options, is_last, pool,
                           options.solver == Solver::automatic ? block : std::vector<Index>());
  const auto unfinished = [](const Solution& model) { return model.stop == Stop::max_iter; };
  if (budget < asked && std::ranges::any_of(result.answer.targets, unfinished)) return {};
  // Iterating leaves collinear columns short of digits, whatever its tolerance.
  const bool exact = options.descent.tol <= kRounding && result.answer.collinear.empty();
  if (!is_last && is_accepted(result.error) && !exact &&
      iterates_to_rounding(data, options, result.answer.targets.front().iterations))
    return {};
  if (refines && is_accepted(result.error)) {
    if (least_squares) block = numeric_block(problem.statistics(), result.answer.collinear);
    result.error = refine_numeric_block(problem, options, block, result.answer, pool);
  }
  return result;
}

Attempt<Fit> by_levels(const Dataset& data, Precision precision, const Options& options,
                       ThreadPool& pool) {
  const auto moments = level_moments(data, precision, pool);
  Attempt<Fit> result = solve_by_elimination(*moments, precision, options, pool);
  result.answer.moments = Moments(moments, options.fit_intercept);
  return result;
}

Attempt<Fit> run_plan(const Plan& plan, const Dataset& data, const Options& options, bool is_last,
                      Dual* made, ThreadPool& pool) {
  const bool intercept = options.fit_intercept;
  switch (plan.route) {
    case Route::levels:
      return by_levels(data, plan.precision, options, pool);
    case Route::dual:
      if (made == nullptr || made->precision() < plan.precision ||
          (plan.precision == Precision::extended && made->has_costly_border()))
        return Dual(data, options, plan.precision, pool, true).solve();
      if (made->precision() > plan.precision) return {};  // it serves the next plan
      return made->solve(options.penalty.alpha);
    case Route::columns:
      return by_columns(ColumnProblem(data, intercept, plan.precision, pool), data, plan, options,
                        is_last, pool);
    case Route::working_set:
      return by_columns(PartialGramProblem(data, intercept, plan.precision, pool), data, plan,
                        options, is_last, pool);
    default:
      return by_moments(data, plan, options, pool);
  }
}

/// Where bounds leave least squares many solutions, prefers that of least norm, if they allow it.
template <class Rows>
Fit preferring_least_norm(Fit fit, const Rows& rows, const Options& options, ThreadPool& pool) {
  const Penalty& penalty = options.penalty;
  if (fit.collinear.empty() || is_penalised(penalty) || !is_bounded(penalty) ||
      options.solver != Solver::automatic || options.route || options.precision)
    return fit;
  Fit unbounded = solve(rows, {.fit_intercept = options.fit_intercept}, pool);
  for (const Solution& model : unbounded.targets) {
    for (Index j = 0; j < std::ssize(model.coef); ++j) {
      if (bounds_of(penalty, j).clamp(model.coef[j]) != model.coef[j]) return fit;
    }
  }
  return unbounded;
}

void require_start(const Options& options, Index features, Index targets) {
  const Index given = std::ssize(options.descent.start);
  require(given == 0 || given == features * targets, Subject{"start"}, "has ", given,
          " values, but the model has ", features * targets, " coefficients");
}

}  // namespace

Fit solve(const Dataset& data, const Options& options, ThreadPool& pool, Dual* made) {
  require_start(options, data.features(), data.targets());
  if (derives_baselines(data, options))
    return solve(moments_by_baselines(data, options.categories, pool).sums(), options, pool);
  const auto centred = [&] { return ColumnProblem(data, true, Precision::standard, pool); };
  Fit fit =
      first_accurate(plans_for(data, options, Job::fit, pool), [&](const Plan& plan, bool is_last) {
        return with_scores(run_plan(plan, data, options, is_last, made, pool), plan, options,
                           centred, pool);
      });
  return preferring_least_norm(std::move(fit), data, options, pool);
}

Attempt<Fit> attempt(const std::shared_ptr<const MomentsData>& sums, Precision precision,
                     const Options& options, ThreadPool& pool) {
  const Plan plan{Route::moments, solver_on(Route::moments, options, Job::fit), precision};
  const auto centred = [&] { return MomentsProblem(*sums, true, precision, pool); };
  return with_scores(solve_moments({sums, std::nullopt}, plan, options, pool), plan, options,
                     centred, pool);
}

Fit solve(const std::shared_ptr<const MomentsData>& sums, const Options& options,
          ThreadPool& pool) {
  require_start(options, sums->features(), sums->targets());
  Fit fit = first_accurate(std::array{plan_on(Route::moments, options)},
                           [&](const Plan& plan, bool /*is_last*/) {
                             return attempt(sums, plan.precision, options, pool);
                           });
  return preferring_least_norm(std::move(fit), sums, options, pool);
}

Fit solve(const ChunkSource& source, const Options& options, ThreadPool& pool) {
  require(
      options.solver == Solver::gradient_descent || options.solver == Solver::conjugate_gradient,
      "repeated passes need the solver 'gd' or 'cg'");
  const ChunkProblem problem(source, options.fit_intercept, pool);
  validate(options, problem.statistics().features());
  const auto centred = [&] { return ChunkProblem(source, true, pool); };
  return first_accurate(
      std::array{plan_on(Route::chunks, options)}, [&](const Plan& plan, bool is_last) {
        return with_scores(descend_by_gradients(problem, plan.solver, options, is_last, pool), plan,
                           options, centred, pool);
      });
}

}  // namespace gramfit::detail

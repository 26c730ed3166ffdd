#include "fit/plan.hpp"

#include <algorithm>
#include <cmath>

#include "data/compress.hpp"
#include "moments/accumulate.hpp"
#include "moments/levels.hpp"
#include "moments/sparse_gram.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

using namespace tuning;

constexpr Index kCostlyToFactor = 500;

/// Rough times in nanoseconds.
struct Costs {
  explicit Costs(const Dataset& data) {
    const auto n = static_cast<double>(data.rows());
    const auto p = static_cast<double>(data.features());
    const auto cells = static_cast<double>(data.x().cells());
    pass = data.x().sparse() != nullptr ? cells + 2 * (n + p) : kDenseCell * cells;
    const double products = suits_sparse_gram(data) ? std::pow(cells + 3 * n, 2) / (2 * n)
                                                    : n * p * (kDenseCell + kMultiplyAdd * p / 2);
    moments = kGramCell * p * p + products;
    const double dual = n * n * (kGramCell + kMultiplyAdd * p / 2) + n * p;
    const auto targets = static_cast<double>(data.targets());
    const double size = std::min(n, p);
    factoring = cholesky_time(size) + (p <= n ? moments : dual);
    direct = factoring + 1.5 * targets * size * size;
    // Sparse products are in double-double, and slow once their triangle outgrows the cache.
    if (p <= n && suits_sparse_gram(data))
      direct += kGramCell * p * p + (p > 800 ? 6 * products : 0);
    step = (cells / 2 + n + 4 * p) * (targets + 1) / 2;
  }

  double pass;
  double moments;
  /// The arithmetic of forming and factoring the products, which is most of a `direct` solve.
  double factoring;
  double direct;
  /// One of conjugate gradients on sparse data, which take the targets two at a time.
  double step;
};

bool is_wide(const Dataset& data) { return data.features() > std::max(data.rows(), kFewColumns); }

/// Whether forming the moments is cheaper than this many passes over the data.
bool prefers_moments(const Dataset& data, double passes, ThreadPool& pool) {
  if (data.features() <= kFewColumns) return true;
  const Costs costs(data);
  return !is_wide(data) && costs.moments < kCheapMoments + passes * costs.pass &&
         fits_in_memory(2 * accumulation_memory(data, Precision::standard, pool));
}

/// Judged from a few rows. Products in double-double pass over zeros.
bool is_mostly_zeros(const Dataset& data, Range rows) {
  constexpr Index kSampled = 8;
  const Index p = data.features();
  const MatrixView* x = data.x().dense();
  const auto is_category = [](const DenseView& block) {
    return block.element == Element::indicator;
  };
  if (std::min(p, rows.size()) < kColumnsToPassOverZeros) return false;
  if (x == nullptr)
    return static_cast<double>(data.x().cells()) <
           kFewNonzeros * static_cast<double>(p) * static_cast<double>(data.rows());
  if (std::ranges::any_of(x->blocks(), is_category)) return false;  // which are summed by level
  Array cells(padded(p));
  Index nonzeros = 0;
  for (Index s = 0; s < kSampled; ++s) {
    const Index row = rows.begin + rows.size() * s / kSampled;
    data.x().read_rows({row, row + 1}, {0, p}, cells.data(), 0);
    nonzeros += std::ssize(cells) - std::ranges::count(cells, 0.0);
    if (static_cast<double>(nonzeros) > kFewNonzeros * static_cast<double>(kSampled * p))
      return false;
  }
  return true;
}

/// Whether moments in double-double cost no more than trying double first.
bool starts_extended(const Dataset& data, Range rows, const Penalty& penalty) {
  const Index products = (data.features() + data.targets() + 1) * (data.features() + 16);
  const bool singular = !is_penalised(penalty) && rows.size() <= data.features();
  return rows.size() <= kFewProducts / products || singular || suits_sparse_gram(data) ||
         is_mostly_zeros(data, rows);
}

bool eliminates_levels(const Dataset& data) {
  if (data.features() < kLevelsToEliminate) return false;
  const DenseView* largest = largest_category(data.x());
  if (largest == nullptr || largest->cols < kLevelsToEliminate) return false;
  Index others = -largest->cols;
  for (const DenseView& block : data.x().dense()->blocks()) {
    // Elimination reads the other columns in full, where the moments sum an interaction by level.
    if (block.values != nullptr && 4 * block.cols > largest->cols) return false;
    others += block.element == Element::indicator ? block.cols : 0;
  }
  return others <= kLevelsBesideEliminated;
}

/// Whether conjugate gradients are likely to be much quicker than a direct solve.
bool suits_conjugate_gradients(const Dataset& data) {
  if (data.x().sparse() == nullptr) return false;
  const Costs costs(data);
  return costs.direct >= std::max(kCheapSolve, kFewestIterations * costs.step);
}

std::vector<Route> direct_routes(const Dataset& data, const Options& options) {
  if (eliminates_levels(data)) return {Route::levels};
  std::vector<Route> routes;
  if (options.solver == Solver::automatic && data.x().sparse() != nullptr) {
    if (!steps_of_direct_solve(data)) return {Route::columns};
    if (suits_conjugate_gradients(data)) routes.push_back(Route::columns);
  }
  // With an intercept, square data has a column too many, which only the dual does without.
  const bool singular = data.features() == data.rows() && data.features() > kCostlyToFactor &&
                        options.fit_intercept && !is_penalised(options.penalty);
  if (is_wide(data) || singular) routes.push_back(Route::dual);
  routes.push_back(Route::moments);
  return routes;
}

std::vector<Route> descent_routes(const Dataset& data, const Options& options, Solver solver,
                                  ThreadPool& pool) {
  if (solver == Solver::conjugate_gradient && suits_conjugate_gradients(data))
    return {Route::columns};
  const bool by_coordinates = solver == Solver::coordinate_descent;
  const double passes =
      by_coordinates && !is_smooth(options.penalty)
          ? kPassesOfLasso
          : std::min(2 * static_cast<double>(options.descent.max_iter), kPassesOfDescent);
  if (prefers_moments(data, passes * static_cast<double>(data.targets()), pool))
    return {Route::moments};
  if (!by_coordinates || data.x().sparse() != nullptr ||
      !prefers_moments(data, kPassesOfFallback, pool))
    return {Route::columns};
  // Once a good part of tall data's columns is in use, the moments are cheaper after all.
  return {data.rows() > 2 * data.features() ? Route::working_set : Route::columns, Route::moments};
}

std::vector<Route> routes_for(const Dataset& data, const Options& options, Job job, Index folds,
                              ThreadPool& pool) {
  const Solver solver = solver_on(Route::moments, options, job);
  if (job == Job::fit)
    return is_direct(solver) ? direct_routes(data, options)
                             : descent_routes(data, options, solver, pool);
  if (job == Job::leave_one_out)
    return {data.features() + 1 < data.rows() ? Route::moments : Route::dual};
  const bool fits = job == Job::path || fits_in_memory(fold_moments_memory(data, folds));
  if (fits && prefers_moments(data, static_cast<double>(folds) * kPassesOfPath, pool))
    return {Route::moments};
  const bool linear = is_direct(solver) && !is_bounded(options.penalty);
  return {linear && data.x().sparse() == nullptr ? Route::dual : Route::columns};
}

bool forms_products(Route route) {
  return route == Route::moments || route == Route::dual || route == Route::levels;
}

bool can_take(const Dataset& data, Route route, Solver solver, Job job) {
  if (route == Route::levels)
    return job == Job::fit && solver == Solver::cholesky && largest_category(data.x()) != nullptr;
  if (route == Route::columns) return !is_direct(solver) || job == Job::cross_validation;
  if (route == Route::working_set) return job == Job::fit && solver == Solver::coordinate_descent;
  return route == Route::moments || (route == Route::dual && solver == Solver::cholesky);
}

}  // namespace

Solver solver_on(Route route, const Options& options, Job job) {
  if (job != Job::fit) {
    const bool ridge = job != Job::path && options.penalty.kind == Penalty::Kind::ridge;
    return ridge ? Solver::cholesky : Solver::coordinate_descent;
  }
  // One coordinate at a time would not find the least norm among equally good solutions.
  if (options.solver == Solver::coordinate_descent && is_least_squares(options.penalty))
    return Solver::conjugate_gradient;
  if (options.solver != Solver::automatic) return options.solver;
  if (!is_smooth(options.penalty)) return Solver::coordinate_descent;
  return forms_products(route) ? Solver::cholesky : Solver::conjugate_gradient;
}

Dataset arranged(const Data& data, const Options& options, Job job) {
  Dataset dataset(data);
  const bool direct = is_direct(solver_on(Route::moments, options, job));
  const bool may_iterate =
      job == Job::fit && options.solver == Solver::automatic && !eliminates_levels(dataset);
  if (options.route || (direct && !may_iterate)) return dataset;
  return with_indicators_compressed(dataset);
}

bool derives_baselines(const Dataset& data, const Options& options) {
  return !options.categories.empty() && !options.route && !options.precision &&
         data.x().dense() != nullptr && data.rows() > 1000 * data.features() &&
         is_direct(solver_on(Route::moments, options, Job::fit)) && !eliminates_levels(data);
}

std::vector<Plan> plans_for(const Dataset& data, const Options& options, Job job, ThreadPool& pool,
                            Index folds) {
  const std::vector<Route> routes =
      options.route ? std::vector{*options.route} : routes_for(data, options, job, folds, pool);
  std::vector<Plan> plans;
  for (const Route& route : routes) {
    const Solver solver = solver_on(route, options, job);
    if (!can_take(data, route, solver, job)) continue;
    if (route == Route::dual && is_bounded(options.penalty)) continue;
    const bool checked =
        route == Route::moments && job == Job::fit && is_linear_solve(solver, options.penalty);
    const Range all{0, data.rows()};
    const bool skips_standard =
        checked ? starts_extended(data, all, options.penalty)
                : (route == Route::dual || job == Job::leave_one_out) && is_mostly_zeros(data, all);
    if (options.precision ? options.precision == Precision::standard : !skips_standard) {
      plans.push_back({route, solver, Precision::standard});
    }
    const bool refines =
        route == Route::columns && solver == Solver::coordinate_descent && &route == &routes.back();
    if (options.precision != Precision::standard && (forms_products(route) || refines)) {
      plans.push_back({route, solver, Precision::extended});
    }
  }
  require(!plans.empty(), Subject{"route"}, "does not go with this solver, penalty or precision",
          Remedy{"Leave it out"});
  return plans;
}

std::vector<Plan> plans_for_moments(const Dataset& data, Range rows) {
  const Plan extended{Route::moments, Solver::cholesky, Precision::extended};
  if (starts_extended(data, rows, {})) return {extended};
  return {{Route::moments, Solver::cholesky, Precision::standard}, extended};
}

Plan plan_on(Route route, const Options& options, Job job) {
  const Precision precision = route == Route::moments ? Precision::extended : Precision::standard;
  require(
      options.route.value_or(route) == route && options.precision.value_or(precision) == precision,
      "moments and chunks leave no choice of route or precision", Remedy{"Leave those out"});
  return {route, solver_on(route, options, job), precision};
}

bool iterates_to_rounding(const Dataset& data, const Options& options, Index steps) {
  if (options.solver != Solver::automatic || options.route) return false;
  const Costs costs(data);
  const double iterating =
      2 * costs.pass *
      std::max(kFewestIterations * static_cast<double>(data.targets()), static_cast<double>(steps));
  return costs.factoring < std::max(kCheapSolve, iterating);
}

std::optional<double> steps_of_direct_solve(const Dataset& data) {
  if (!fits_in_memory(6 * std::pow(std::min(data.rows(), data.features()), 2))) return std::nullopt;
  const Costs costs(data);
  return costs.direct / costs.step;
}

}  // namespace gramfit::detail

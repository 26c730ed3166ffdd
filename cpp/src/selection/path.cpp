#include "gramfit/path.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "fit/plan.hpp"
#include "fit/precision.hpp"
#include "fit/ties.hpp"
#include "moments/accumulate.hpp"
#include "penalty/groups.hpp"
#include "penalty/kkt.hpp"
#include "problem/column_problem.hpp"
#include "problem/moments_problem.hpp"
#include "selection/grid.hpp"
#include "support/text.hpp"

namespace gramfit {
namespace detail {
namespace {

double dual_gap(const CoordinateProblem& problem, Index target, const Penalty& penalty,
                double alpha, const Array& coef) {
  const std::vector<Term> terms = terms_of(problem.statistics(), penalty);
  KktCheck kkt = KktCheck(problem.statistics(), target, terms, penalty).at(alpha);
  kkt.calibrate(terms, coef);
  const Array correlation = problem.correlation(target, coef);
  return kkt.gap(tangent_terms(groups_of(penalty, terms), kkt, terms, coef, correlation), coef,
                 correlation, problem.residual_squares(target, coef));
}

Attempt<Path> trace(const CoordinateProblem& problem, const Plan& plan, const Options& options,
                    const Grid& grid, ThreadPool& pool) {
  const Index p = problem.statistics().features();
  const Index targets = problem.statistics().targets();
  Path path{alphas_of(grid, AlphaRange(problem, options.penalty, pool), {0, targets}, options)};
  std::ranges::sort(path.alphas, std::greater{});
  const Index count = std::ssize(path.alphas);
  require_memory(2 * static_cast<double>(targets * count) * static_cast<double>(p),
                 text("A path of ", count, " alphas over ", p, " columns"), "Use fewer alphas");
  path.coefs = zeros(targets * count * p);
  for (Index t = 0; t < targets; ++t) {
    const auto [points, error] = descend_path(problem, t, options, path.alphas, pool, true);
    if (!is_accepted(error)) return {{}, error};
    merge_convergence(path.convergence, convergence_of(points, options.descent));
    for (Index k = 0; const Point& point : points) {
      double* row = &path.coefs[path.intercepts.size() * p];
      for (Index i = 0; i < std::ssize(point.columns); ++i) row[point.columns[i]] = point.values[i];
      path.iterations.push_back(point.iterations);
      if (grid.finds_gaps)
        path.dual_gaps.push_back(
            dual_gap(problem, t, options.penalty, path.alphas[k], point.coef(p)));
      const double shift = zero_median_levels({row, row + p}, options, path.alphas[k++]);
      path.intercepts.push_back((point.intercept + shift).high);
    }
  }
  for (Index j = 0; options.penalty.standardize && j < p; ++j) {
    path.scales.push_back(std::sqrt(problem.statistics().variance[j]));
  }
  path.plan = plan;
  return {std::move(path), 0};
}

Attempt<Path> trace(const MomentsData& sums, const Plan& plan, const Options& options,
                    const Grid& grid, ThreadPool& pool) {
  require_observations(sums.rows);
  return trace(MomentsProblem(sums, options.fit_intercept, plan.precision, pool), plan, options,
               grid, pool);
}

}  // namespace
}  // namespace detail

Path fit_path(const Data& data, const Options& options, const Grid& grid,
              const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  const Dataset dataset = arranged(data, options, Job::path);
  check_search(options, grid, dataset.features());
  return first_accurate(
      plans_for(dataset, options, Job::path, pool), [&](const Plan& plan, bool /*is_last*/) {
        if (plan.route == Route::columns) {
          return trace(ColumnProblem(dataset, options.fit_intercept, plan.precision, pool), plan,
                       options, grid, pool);
        }
        return trace(accumulate(dataset, {0, dataset.rows()}, plan.precision, pool), plan, options,
                     grid, pool);
      });
}

Path fit_path(const Moments& moments, const Options& options, const Grid& grid,
              const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  check_search(options, grid, moments.features());
  return first_accurate(std::array{plan_on(Route::moments, options, Job::path)},
                        [&](const Plan& plan, bool /*is_last*/) {
                          return trace(*moments.sums(), plan, options, grid, pool);
                        });
}

}  // namespace gramfit

#include "gramfit/path.hpp"

#include <algorithm>

#include "fit/solve.hpp"
#include "moments/accumulate.hpp"
#include "problem/column_problem.hpp"
#include "problem/moments_problem.hpp"
#include "selection/grid.hpp"
#include "solvers/refinement.hpp"
#include "support/text.hpp"

namespace gramfit {
namespace detail {
namespace {

Path trace(const CoordinateProblem& problem, const Options& options, const Grid& grid,
           ThreadPool& pool) {
  const Index p = problem.statistics().features();
  const Index targets = problem.statistics().targets();
  Path path{alphas_of(grid, AlphaRange(problem, options.penalty, pool), {0, targets}, options)};
  std::ranges::sort(path.alphas, std::greater{});
  const Index count = std::ssize(path.alphas);
  require_memory(2 * static_cast<double>(targets * count) * static_cast<double>(p),
                 text("A path of ", count, " alphas over ", p, " columns"), "Use fewer alphas");
  path.coefs = zeros(targets * count * p);
  for (Index t = 0; t < targets; ++t) {
    const std::vector<Point> points = descend_path(problem, t, options, path.alphas, pool);
    note(path.convergence, convergence_of(points, options.descent));
    for (const Point& point : points) {
      double* row = &path.coefs[path.intercepts.size() * p];
      for (Index i = 0; i < std::ssize(point.columns); ++i) row[point.columns[i]] = point.values[i];
      path.intercepts.push_back(point.intercept.high);
    }
  }
  return path;
}

Path trace(const MomentsData& sums, bool provisional, const Options& options, const Grid& grid,
           ThreadPool& pool) {
  require_observations(sums.rows);
  return trace(MomentsProblem(sums, options.fit_intercept, pool, provisional), options, grid, pool);
}

}  // namespace
}  // namespace detail

Path fit_path(const Data& data, const Options& options, const Grid& grid,
              const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  const Dataset dataset(data);
  check_search(options, grid, dataset.features());
  return in_enough_precision([&](Precision precision) {
    const bool plain = precision == Precision::standard;
    if (plain && !prefers_moments(dataset, kPassesOfPath, pool)) {
      return trace(ColumnProblem(dataset, options.fit_intercept, pool), options, grid, pool);
    }
    return trace(accumulate(dataset, {0, dataset.rows()}, precision, pool), plain, options, grid,
                 pool);
  });
}

Path fit_path(const Moments& moments, const Options& options, const Grid& grid,
              const Execution& execution) {
  detail::ThreadPool pool(execution);
  detail::check_search(options, grid, moments.features());
  return detail::trace(*moments.sums(), false, options, grid, pool);
}

}  // namespace gramfit

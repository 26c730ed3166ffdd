#include "gramfit/path.hpp"

#include <algorithm>

#include "descent/column_view.hpp"
#include "descent/moments_view.hpp"
#include "descent/sharpen.hpp"
#include "model/solve.hpp"
#include "moments/accumulate.hpp"
#include "selection/grid.hpp"
#include "support/text.hpp"

namespace gramfit {
namespace detail {
namespace {

Path trace(const CoordinateView& view, const Options& options, const Grid& grid, Team& team) {
  const Index p = view.statistics().features();
  const Index targets = view.statistics().targets();
  Path path{alphas_of(grid, AlphaRange(view, options.penalty, team), {0, targets}, options)};
  std::ranges::sort(path.alphas, std::greater{});
  const Index count = std::ssize(path.alphas);
  require_memory(2 * static_cast<double>(targets * count) * static_cast<double>(p),
                 text("A path of ", count, " alphas over ", p, " columns"), "Use fewer alphas.");
  path.coefs = zeros(targets * count * p);
  for (Index t = 0; t < targets; ++t) {
    const std::vector<Point> points = descend_path(view, t, options, path.alphas, team);
    note(path.convergence, convergence_of(points, options.descent));
    for (const Point& point : points) {
      double* row = &path.coefs[path.intercepts.size() * p];
      for (Index i = 0; i < std::ssize(point.columns); ++i) row[point.columns[i]] = point.values[i];
      path.intercepts.push_back(point.intercept.high);
    }
  }
  return path;
}

Path trace(const Sums& sums, bool provisional, const Options& options, const Grid& grid,
           Team& team) {
  require_observations(sums.rows);
  return trace(MomentsView(sums, options.fit_intercept, team, provisional), options, grid, team);
}

}  // namespace
}  // namespace detail

Path fit_path(const Data& data, const Options& options, const Grid& grid,
              const Execution& execution) {
  using namespace detail;
  Team team(execution);
  const Dataset dataset(data);
  check_search(options, grid, dataset.features());
  return in_enough_precision([&](Precision precision) {
    const bool plain = precision == Precision::plain;
    if (plain && !prefers_moments(dataset, kPassesOfPath, team)) {
      return trace(ColumnView(dataset, options.fit_intercept, team), options, grid, team);
    }
    return trace(accumulate(dataset, {0, dataset.rows()}, precision, team), plain, options, grid,
                 team);
  });
}

Path fit_path(const Moments& moments, const Options& options, const Grid& grid,
              const Execution& execution) {
  detail::Team team(execution);
  detail::check_search(options, grid, moments.features());
  return detail::trace(*moments.sums(), false, options, grid, team);
}

}  // namespace gramfit

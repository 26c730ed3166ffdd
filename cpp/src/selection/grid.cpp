#include "selection/grid.hpp"

#include <algorithm>
#include <cmath>

#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMaxAlphas = 100'000;
/// An automatic grid's least alpha is at most this fraction of its largest.
constexpr double kLargestEps = 1e-3;

std::vector<double> geometric(double first, double ratio, Index count) {
  std::vector<double> alphas(count, first);
  for (Index k = 1; k < count; ++k) {
    alphas[k] *= std::pow(ratio, static_cast<double>(k) / static_cast<double>(count - 1));
  }
  return alphas;
}

}  // namespace

void check_search(const Options& options, const Grid& grid, Index features) {
  validate(options, features);
  require(options.penalty.kind != Penalty::Kind::none, "there is no penalty to vary",
          Remedy{"Give ridge, the lasso or the elastic net"});
  require(options.solver == Solver::automatic, "paths and cross-validation choose their own solver",
          Remedy{"Leave it automatic"});
  require(options.descent.start.empty(), Subject{"start"},
          "is for one fit; paths and cross-validation make their own warm starts");
  const Index count = grid.alphas.empty() ? grid.count : std::ssize(grid.alphas);
  require(count >= 1 && count <= kMaxAlphas, Subject{"alphas"}, "asks for ", count, " values",
          Remedy{"Ask for between 1 and "}, kMaxAlphas);
  const double eps = grid.eps.value_or(1);
  require(eps > 0 && eps <= 1, Subject{"eps"}, "is ", eps,
          Remedy{"It must be above 0, and at most 1"});
  for (const double alpha : grid.alphas) {
    require(std::isfinite(alpha) && alpha >= 0, Subject{"alphas"}, "holds ", alpha,
            Remedy{"Each must be a finite number, zero or more"});
  }
}

std::vector<double> alphas_of(const Grid& grid, const AlphaRange& range, Range targets,
                              const Options& options) {
  const bool ridge = options.penalty.kind == Penalty::Kind::ridge;
  if (std::vector<double> alphas = grid.alphas; !alphas.empty()) {
    if (!ridge) std::ranges::sort(alphas, std::greater{});
    return alphas;
  }
  const bool automatic = ridge || !grid.eps;
  double top = 0;
  for (Index t = targets.begin; t < targets.end; ++t) {
    top = std::max(top, automatic ? range.largest(t, options) : range.alpha_max(t, options));
  }
  // Where no column has anything to explain, every alpha gives the same fit.
  if (top == 0) return geometric(1, grid.eps.value_or(kLargestEps), grid.count);
  if (!automatic) return geometric(top, *grid.eps, grid.count);
  double eps = kLargestEps;
  for (Index t = targets.begin; t < targets.end; ++t) {
    eps = range.min_alpha_ratio(eps, top, t, options);
  }
  return geometric(top, eps, grid.count);
}

void merge_convergence(Convergence& worst, const Convergence& other) {
  worst = {std::max(worst.stop, other.stop), std::max(worst.iterations, other.iterations),
           std::max(worst.accuracy, other.accuracy)};
}

Convergence convergence_of(std::span<const Point> points, const Descent& descent) {
  Convergence worst;
  for (const Point& point : points) {
    const Stop stop = point.accuracy <= descent.tol ? Stop::converged : Stop::max_iter;
    merge_convergence(worst, {stop, point.iterations, point.accuracy});
  }
  return worst;
}

}  // namespace gramfit::detail

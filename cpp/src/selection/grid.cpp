#include "selection/grid.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "descent/optimality.hpp"
#include "model/objective.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMostAlphas = 100'000;
/// Stands in for an l1_ratio of zero, where no alpha leaves a column out.
constexpr double kNextToRidge = 1e-3;

std::vector<double> geometric(double first, double ratio, Index count) {
  std::vector<double> alphas(count, first);
  for (Index k = 1; k < count; ++k) {
    alphas[k] *= std::pow(ratio, static_cast<double>(k) / static_cast<double>(count - 1));
  }
  return alphas;
}

std::vector<double> ridge_alphas(std::span<const Term> terms, Index count) {
  double least = std::numeric_limits<double>::infinity();
  double most = 0;
  for (const Term& term : terms) {
    if (term.length == 0 || term.l2 == 0) continue;
    least = std::min(least, term.squares / term.l2);
    most = std::max(most, term.squares / term.l2);
  }
  return most > 0 ? geometric(1e3 * most, 1e-9 * least / most, count) : geometric(1, 1e-9, count);
}

/// The least alpha at which a target's penalised coefficients are all zero.
double emptying_alpha(const CoordinateView& view, Index target, std::span<const Term> terms,
                      Options options, Team& team) {
  const Statistics& statistics = view.statistics();
  if (options.penalty.l1_ratio == 0) options.penalty.l1_ratio = kNextToRidge;
  const Optimality unit = Optimality(statistics, target, terms, options.penalty).at(1);
  const auto largest = [&](const auto& pressure) {
    double alpha = 0;
    for (Index j = 0; j < std::ssize(terms); ++j) {
      if (terms[j].length == 0 || terms[j].l1 == 0) continue;
      alpha = std::max(alpha, pressure(j) / unit.l1(terms[j]));
    }
    return alpha;
  };
  Array correlation = view.cross(target);
  if (std::ranges::any_of(terms, [](const Term& t) { return t.length > 0 && t.l1 == 0; })) {
    // Fit the unpenalised columns first, at an alpha that no correlation can reach.
    const double length = std::sqrt(statistics.squares[statistics.features() + target]);
    const double beyond = largest([&](Index j) { return 2 * terms[j].length * length; });
    options.descent.tol *= 1e-4;
    const Point point = descend_path(view, target, options, {&beyond, 1}, team).front();
    correlation = view.correlation(target, point.coef(statistics.features()));
    for (double& each : correlation) each *= 1 + 1e-9;  // clear of that fit's own error
  }
  return largest([&](Index j) { return unit.pressure(correlation[j]); });
}

}  // namespace

void check_search(const Options& options, const Grid& grid, Index features) {
  check_options(options, features);
  require(options.penalty.kind != Penalty::Kind::none,
          "there is no penalty to vary; give ridge, the lasso or the elastic net");
  require(options.solver == Solver::automatic,
          "paths and cross-validation choose their own solver; leave it automatic");
  const Index count = grid.alphas.empty() ? grid.count : std::ssize(grid.alphas);
  require(count >= 1 && count <= kMostAlphas, "alphas asks for ", count,
          " values; ask for between 1 and ", kMostAlphas);
  require(grid.eps > 0 && grid.eps <= 1, "eps is ", grid.eps,
          "; it must be above 0, and at most 1");
  for (const double alpha : grid.alphas) {
    require(std::isfinite(alpha) && alpha >= 0, "alphas holds ", alpha,
            "; each must be a finite number, zero or more");
  }
}

std::vector<double> alphas_of(const Grid& grid, const CoordinateView& view, const Options& options,
                              Team& team) {
  const bool ridge = options.penalty.kind == Penalty::Kind::ridge;
  if (std::vector<double> alphas = grid.alphas; !alphas.empty()) {
    if (!ridge) std::ranges::sort(alphas, std::greater{});
    return alphas;
  }
  const std::vector<Term> terms = terms_of(view.statistics(), options.penalty);
  if (ridge) return ridge_alphas(terms, grid.count);
  double top = 0;
  for (Index t = 0; t < view.statistics().targets(); ++t) {
    top = std::max(top, emptying_alpha(view, t, terms, options, team));
  }
  // Where no column has anything to explain, every alpha gives the same fit.
  return geometric(top > 0 ? top : 1, grid.eps, grid.count);
}

void note(Convergence& worst, const Convergence& other) {
  worst = {std::max(worst.stop, other.stop), std::max(worst.iterations, other.iterations),
           std::max(worst.accuracy, other.accuracy)};
}

Convergence convergence_of(std::span<const Point> points, const Descent& descent) {
  Convergence worst;
  for (const Point& point : points) {
    const Stop stop = point.accuracy <= descent.tol ? Stop::converged : Stop::max_iter;
    note(worst, {stop, point.iterations, point.accuracy});
  }
  return worst;
}

}  // namespace gramfit::detail

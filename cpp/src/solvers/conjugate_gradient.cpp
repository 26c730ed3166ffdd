#include "solvers/conjugate_gradient.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>

#include "problem/relations.hpp"
#include "solvers/progress.hpp"

namespace gramfit::detail {
namespace {

/// With more columns than rows, preconditioning by the penalty alone keeps the iterates in the row
/// space of X, away from the directions of low curvature. Only the columns of the highest curvature
/// keep their Jacobi scales.
void restrict_to_row_space(std::span<const Term> terms, const KktCheck& kkt, Index rows,
                           Array& scales) {
  std::vector<double> fractions;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (scales[j] > 0) fractions.push_back(scales[j] * kkt.l2(terms[j]));
  }
  if (std::ssize(fractions) <= rows) return;
  std::ranges::nth_element(fractions, fractions.begin() + rows);
  const double limit = fractions[rows] / 4;
  for (Index j = 0; j < std::ssize(terms) && limit > 0; ++j) {
    if (kkt.l2(terms[j]) > 0) scales[j] = std::min(scales[j], limit / kkt.l2(terms[j]));
  }
}

/// Jacobi's, until that has taken many steps, as on indicators that form a long chain. Then a
/// sparse factor takes over, if there is one.
class Preconditioner {
 public:
  Preconditioner(const Problem& problem, std::span<const Term> terms, const KktCheck& kkt,
                 std::span<const Index> collinear)
      : problem_(problem), scales_(kkt.step_scales(terms, collinear)) {
    for (Index j = 0; j < std::ssize(terms); ++j)
      damping_.push_back(scales_[j] > 0 ? kDamping * kkt.curvature(terms[j]) : 1);
    // Equal damping of the collinear columns keeps the solution of least norm.
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    for (const Index j : collinear) {
      least = std::min(least, damping_[j]);
      most = std::max(most, damping_[j]);
    }
    for (const Index j : collinear) damping_[j] = std::max(least, 1e-6 * most);
    for (Index j = 0; j < std::ssize(terms); ++j)
      diagonal_.push_back(kkt.l2(terms[j]) + damping_[j]);
    restrict_to_row_space(terms, kkt, problem.statistics().rows, scales_);
  }

  /// Returns whether it has changed, so that the iteration must restart.
  bool update(Index step) {
    if (inverse_ || (step != 0 && step != kPatience)) return false;
    inverse_ = problem_.inverse(diagonal_, step > 0);
    return static_cast<bool>(inverse_);
  }

  void apply(const Array& residuals, Array& out) const {
    if (!inverse_) {
      std::ranges::transform(scales_, residuals, out.begin(), std::multiplies{});
      return;
    }
    // With damping D, inverse(H + D) magnifies rounding along null vectors. inverse(H + D) D finds
    // that part of its result, which is then taken away.
    for (Index j = 0; j < std::ssize(out); ++j) out[j] = scales_[j] > 0 ? residuals[j] : 0;
    inverse_(out);
    Array null_part(out.size());
    std::ranges::transform(damping_, out, null_part.begin(), std::multiplies{});
    inverse_(null_part);
    add_scaled(out, -1, null_part);
  }

 private:
  static constexpr Index kPatience = 100;
  static constexpr double kDamping = 1e-8;

  const Problem& problem_;
  Array scales_;
  Array damping_;
  Array diagonal_;
  Problem::Inverse inverse_;
};

/// Starts from zero, where `progress.correlation` is the right-hand side. Ends early if `enough`.
void iterate(const Problem& problem, std::span<const Term> terms, std::span<const Index> collinear,
             Index max_iter, const std::function<double()>& tolerance, Progress& progress,
             ThreadPool& pool, const std::function<bool()>& enough = nullptr) {
  const Index p = std::ssize(terms);
  KktCheck& kkt = progress.kkt;
  Preconditioner preconditioner(problem, terms, kkt, collinear);
  Array ridge(p);
  Array curvatures(p);
  for (Index j = 0; j < p; ++j) {
    ridge[j] = kkt.l2(terms[j]);
    curvatures[j] = kkt.curvature(terms[j]);
  }
  Array residuals(p);
  Array scaled(p);
  Array direction(p);
  // The error falls about as sqrt(rho), for rho = r' inverse(M) r, which says when to measure
  // again.
  double rho_to_measure = std::numeric_limits<double>::infinity();
  // Once the residual is only rounding, steps would run away along any null vector.
  constexpr double kLeastCurvature = 1e-13;
  std::optional<Progress> best;
  for (double previous_rho = 0;; ++progress.iterations) {
    pool.poll();
    for (Index j = 0; j < p; ++j)
      residuals[j] = progress.correlation[j] - ridge[j] * progress.coef[j];
    if (preconditioner.update(progress.iterations)) {
      previous_rho = 0;
      rho_to_measure = std::numeric_limits<double>::infinity();
    }
    preconditioner.apply(residuals, scaled);
    const double rho = dot(residuals, scaled);
    if (!(rho > rho_to_measure) || progress.iterations % 16 == 0 ||
        progress.iterations >= max_iter) {
      progress.update_accuracy(terms);
      const double tol = tolerance();
      if (progress.accuracy <= tol || progress.iterations >= max_iter) return;
      if (progress.accuracy < (best ? best->accuracy : 1e-8)) best = progress;
      rho_to_measure = rho * std::max(std::pow(2 * tol / progress.accuracy, 2), 1e-6);
    }
    if (enough && enough()) return;
    const double beta = previous_rho > 0 ? rho / previous_rho : 0;
    previous_rho = rho;
    add_scaled(scaled, beta, direction);
    direction.swap(scaled);

    const Array image = problem.correlation(Problem::kNoTarget, direction);
    for (Index j = 0; j < p; ++j) scaled[j] = direction[j] * direction[j];
    const double curvature = dot(scaled, ridge) - dot(direction, image);
    const double diagonal = dot(scaled, curvatures);
    if (!(curvature > kLeastCurvature * diagonal)) {
      progress.update_accuracy(terms);
      if (best && !(progress.accuracy < best->accuracy)) progress = *best;
      return;
    }
    kkt.observe_curvature(curvature / diagonal);
    add_scaled(progress.coef, rho / curvature, direction);
    add_scaled(progress.correlation, rho / curvature, image);
  }
}

}  // namespace

Solution conjugate_gradient(const Problem& problem, Index target, const Options& options,
                            std::span<const Index> collinear, ThreadPool& pool) {
  const std::vector<Term> terms = terms_of(problem.statistics(), options.penalty);
  Progress progress({problem.statistics(), target, terms, options.penalty}, problem.cross(target));
  // Errors are relative to the largest term. If that dwarfs the residuals, tighten the tolerance.
  const Array cross = progress.correlation;
  const double total = problem.statistics().squares[std::ssize(terms) + target];
  const auto tolerance = [&] {
    const double rss = total - dot(progress.coef, cross);
    const double fraction = std::sqrt(std::max(rss, 0.0)) / progress.kkt.largest_term();
    return options.descent.tol * (fraction < 1 ? std::max(fraction, 1e-6) : 1);
  };
  iterate(problem, terms, collinear, options.descent.max_iter, tolerance, progress, pool);
  return progress.solution(problem, target, terms, options.descent);
}

LinearDependence find_dependence(const Problem& problem, const Options& options, ThreadPool& pool) {
  if (auto known = problem.dependence()) return *std::move(known);
  const Statistics& statistics = problem.statistics();
  const Index p = statistics.features();
  const Index limit = statistics.rows - (options.fit_intercept ? 1 : 0);
  LinearDependence found{Solution::kUnknownRank, {}};
  for (Index j = 0; j < p; ++j) {
    if (!statistics.constant[j]) found.collinear.push_back(j);
  }
  const Index varying = std::ssize(found.collinear);

  // Try to recover random coefficients from their own predictions. The error lies in the null
  // space, and is non-zero in exactly the columns that take part in a dependence.
  const std::vector<Term> terms = terms_of(statistics, {});
  Array planted = random_coefficients(statistics);
  const KktCheck kkt(statistics, Problem::kNoTarget, terms, {});
  Progress progress(kkt, problem.correlation(Problem::kNoTarget, planted));
  constexpr double kRecoveryTolerance = 1e-4;
  const auto error = [&](Index j) {
    return std::abs(progress.coef[j] + planted[j]) * terms[j].norm;
  };
  const auto recovered = [&](Index j) { return error(j) < kRecoveryTolerance; };
  const auto record_null_vector = [&] {
    add_scaled(planted, 1, progress.coef);
    found.combinations = {planted};
    found.slack = std::sqrt(problem.residual_squares(Problem::kNoTarget, planted));
  };
  if (varying > limit) {
    iterate(problem, terms, {}, options.descent.max_iter, [] { return 1e-6; }, progress, pool);
    record_null_vector();
    const auto some = std::span(found.collinear).first(std::min(varying, 2 * limit + 8));
    const std::optional<Index> rank = limit > 0 ? problem.rank_of(some) : 0;
    if (rank && (rank == limit || std::ssize(some) == varying)) found.rank = *rank;
    return found;
  }
  // Nearly dependent columns leave only a tiny residual, so iterate almost to rounding error.
  iterate(
      problem, terms, {}, options.descent.max_iter, [] { return 1e-13; }, progress, pool,
      [&] { return std::ranges::all_of(found.collinear, recovered); });
  found.tolerance_factor = std::min(100 * progress.kkt.min_curvature(), 1.0);
  if (std::ranges::all_of(found.collinear, recovered))
    return {varying, {}, {}, 0, found.tolerance_factor};
  // A collinear column's error is random, and among thousands one is small by chance.
  const double tolerance = std::clamp(1e3 * progress.accuracy, 1e-9, kRecoveryTolerance);
  std::erase_if(found.collinear, [&](Index j) { return error(j) < tolerance; });
  const Index independent = varying - std::ssize(found.collinear);
  if (progress.accuracy > kRecoveryTolerance / 1000) {
    return {.rank = found.rank,
            .collinear = {},
            .tolerance_factor = found.tolerance_factor,
            .inconclusive = true};
  }
  record_null_vector();
  found.inconclusive = found.slack * found.slack > 1e-17;
  if (const auto rank = problem.rank_of(found.collinear)) found.rank = independent + *rank;
  return found;
}

}  // namespace gramfit::detail

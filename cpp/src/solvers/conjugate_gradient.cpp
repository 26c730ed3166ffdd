#include "solvers/conjugate_gradient.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "problem/relations.hpp"
#include "solvers/progress.hpp"

namespace gramfit::detail {
namespace {

/// With more columns than rows, steps scaled by the penalty alone never leave the span of the rows,
/// and so avoid all the flat directions. Only the steepest columns keep scales of their own.
void keep_to_rows(std::span<const Term> terms, const KktCheck& kkt, Index rows, Array& scales) {
  std::vector<double> shares;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (scales[j] > 0) shares.push_back(scales[j] * kkt.l2(terms[j]));
  }
  if (std::ssize(shares) <= rows) return;
  std::ranges::nth_element(shares, shares.begin() + rows);
  const double most = shares[rows] / 4;
  for (Index j = 0; j < std::ssize(terms) && most > 0; ++j) {
    if (kkt.l2(terms[j]) > 0) scales[j] = std::min(scales[j], most / kkt.l2(terms[j]));
  }
}

/// Starts from zero, where `progress.correlation` is the right-hand side. Ends early if `enough`.
void iterate(const Problem& problem, std::span<const Term> terms, std::span<const Index> collinear,
             Index max_iter, const std::function<double()>& tolerance, Progress& progress,
             ThreadPool& pool, const std::function<bool()>& enough = nullptr) {
  const Index p = std::ssize(terms);
  KktCheck& kkt = progress.kkt;
  Array scales = kkt.step_scales(terms, collinear);
  keep_to_rows(terms, kkt, problem.statistics().rows, scales);
  Array ridge(p);
  Array curvatures(p);
  for (Index j = 0; j < p; ++j) {
    ridge[j] = kkt.l2(terms[j]);
    curvatures[j] = kkt.curvature(terms[j]);
  }
  Array kkt_residuals(p);
  Array scaled(p);
  Array direction(p);
  // The accuracy falls about as the root of the descent rate, which says when to kkt it again.
  double rate_to_judge = std::numeric_limits<double>::infinity();
  for (double before = 0;; ++progress.iterations) {
    pool.poll();
    for (Index j = 0; j < p; ++j)
      kkt_residuals[j] = progress.correlation[j] - ridge[j] * progress.coef[j];
    for (Index j = 0; j < p; ++j) scaled[j] = scales[j] * kkt_residuals[j];
    const double descent_rate = dot(kkt_residuals, scaled);
    if (!(descent_rate > rate_to_judge) || progress.iterations % 16 == 0 ||
        progress.iterations >= max_iter) {
      progress.measure(terms);
      const double tol = tolerance();
      if (progress.accuracy <= tol || progress.iterations >= max_iter) return;
      rate_to_judge = descent_rate * std::max(std::pow(2 * tol / progress.accuracy, 2), 1e-6);
    }
    if (enough && enough()) return;
    const double memory = before > 0 ? descent_rate / before : 0;
    before = descent_rate;
    add_scaled(scaled, memory, direction);
    direction.swap(scaled);

    const Array image = problem.correlation(Problem::kNoTarget, direction);
    for (Index j = 0; j < p; ++j) scaled[j] = direction[j] * direction[j];
    const double curvature = dot(scaled, ridge) - dot(direction, image);
    const double diagonal = dot(scaled, curvatures);
    if (!(curvature > 0)) return progress.measure(terms);
    kkt.observe_curvature(curvature / diagonal);
    add_scaled(progress.coef, descent_rate / curvature, direction);
    add_scaled(progress.correlation, descent_rate / curvature, image);
  }
}

}  // namespace

Solution conjugate_gradient(const Problem& problem, Index target, const Options& options,
                            std::span<const Index> collinear, ThreadPool& pool) {
  const std::vector<Term> terms = terms_of(problem.statistics(), options.penalty);
  Progress progress({problem.statistics(), target, terms, options.penalty}, problem.cross(target));
  // Errors are relative to the largest term. If that dwarfs the residuals, the others need more.
  const Array cross = progress.correlation;
  const double total = problem.statistics().squares[std::ssize(terms) + target];
  const auto tolerance = [&] {
    const double left = total - dot(progress.coef, cross);
    const double fraction = std::sqrt(std::max(left, 0.0)) / progress.kkt.size();
    return options.descent.tol * (fraction < 1 ? std::max(fraction, 1e-6) : 1);
  };
  iterate(problem, terms, collinear, options.descent.max_iter, tolerance, progress, pool);
  return progress.solution(problem, target, terms, options.descent);
}

Dependence find_dependence(const Problem& problem, const Options& options, ThreadPool& pool) {
  if (auto known = problem.dependence()) return *std::move(known);
  const Statistics& statistics = problem.statistics();
  const Index p = statistics.features();
  const Index most = statistics.rows - (options.fit_intercept ? 1 : 0);
  Dependence found{0, {}};
  for (Index j = 0; j < p; ++j) {
    if (!statistics.constant[j]) found.collinear.push_back(j);
  }
  const Index present = std::ssize(found.collinear);

  // Try to recover random coefficients from their own predictions. What is missed lies in the
  // null space, and is not zero in just the columns that take part in a dependence.
  const std::vector<Term> terms = terms_of(statistics, {});
  Array planted = random_coefficients(statistics);
  const KktCheck kkt(statistics, Problem::kNoTarget, terms, {});
  Progress progress(kkt, problem.correlation(Problem::kNoTarget, planted));
  constexpr double kMissed = 1e-4;
  const auto recovered = [&](Index j) {
    return std::abs(progress.coef[j] + planted[j]) * terms[j].length < kMissed;
  };
  const auto keep_missed = [&] {
    add_scaled(planted, 1, progress.coef);
    found.combinations = {planted};
    found.slack = std::sqrt(problem.residual_squares(Problem::kNoTarget, planted));
  };
  if (present > most) {
    iterate(problem, terms, {}, options.descent.max_iter, [] { return 1e-6; }, progress, pool);
    keep_missed();
    found.rank = most;
    return found;
  }
  // Nearly dependent columns kkt_residual only faintly, so the search goes on almost to rounding.
  iterate(
      problem, terms, {}, options.descent.max_iter, [] { return 1e-13; }, progress, pool,
      [&] { return std::ranges::all_of(found.collinear, recovered); });
  found.caution = std::min(100 * progress.kkt.flattest(), 1.0);
  if (progress.accuracy > kMissed / 1000)
    return {.rank = present, .collinear = {}, .caution = found.caution};
  std::erase_if(found.collinear, recovered);
  if (!found.collinear.empty()) {
    keep_missed();
    found.doubtful = found.slack * found.slack > 1e-17;
  }
  found.rank = present - (found.collinear.empty() ? 0 : 1);
  return found;
}

}  // namespace gramfit::detail

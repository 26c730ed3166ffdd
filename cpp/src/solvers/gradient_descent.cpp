#include "solvers/gradient_descent.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "linalg/lanczos.hpp"
#include "penalty/penalty.hpp"
#include "solvers/progress.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// The state of both fixed-step and accelerated descent.
struct DescentState {
  DescentState(const Problem& problem, Index target, const Options& options)
      : problem(problem),
        target(target),
        statistics(problem.statistics()),
        terms(terms_of(statistics, options.penalty)),
        cross(problem.cross(target)),
        now({statistics, target, terms, options.penalty}, cross) {
    now.coef = at_rest(terms);
    if (now.coef != Array(terms.size())) now.correlation = problem.correlation(target, now.coef);
  }

  [[nodiscard]] Index features() const { return statistics.features(); }

  /// With the best intercept for the coefficients.
  [[nodiscard]] double cost() const {
    double rss = statistics.squares[features() + target];
    double penalty = 0;
    for (Index j = 0; j < features(); ++j) {
      rss -= now.coef[j] * (cross[j] + now.correlation[j]);
      penalty += now.kkt.penalty(terms[j], now.coef[j]);
    }
    return (std::max(rss, 0.0) / 2 + penalty) / statistics.weight;
  }

  /// The objective's curvature between two points, over sum(step^2 / scales).
  [[nodiscard]] double curvature(const Progress& from, const Progress& to,
                                 const Array& scales) const {
    double along = 0;
    double squared_norm = 0;
    for (Index j = 0; j < features(); ++j) {
      if (scales[j] == 0) continue;
      const double step = to.coef[j] - from.coef[j];
      const double decrease = from.correlation[j] - to.correlation[j];
      along += step * (decrease + now.kkt.l2(terms[j]) * step);
      squared_norm += step * (step / scales[j]);
    }
    return squared_norm > 0 ? along / squared_norm : 0;
  }

  [[nodiscard]] Solution solution(const Descent& descent) {
    Solution result = now.solution(problem, target, terms, descent);
    result.cost_history = std::move(history);
    return result;
  }

  const Problem& problem;
  Index target;
  const Statistics& statistics;
  std::vector<Term> terms;
  Array cross;
  Progress now;
  std::vector<double> history;
};

/// Two over the largest eigenvalue of the cost's Hessian in the intercept and the coefficients.
double largest_stable_rate(const DescentState& run, bool fit_intercept, ThreadPool& pool) {
  const Index p = run.features();
  const Array& mean = run.statistics.centre.high;
  const auto hessian = [&](const Array& vector) {
    const Array coef(vector.begin(), vector.end() - 1);
    const double shift = fit_intercept ? vector[p] + kernels().dot(mean.data(), coef.data(), p) : 0;
    Array image = run.problem.correlation(Problem::kNoTarget, coef);
    for (Index j = 0; j < p; ++j) {
      const double centred = run.now.kkt.l2(run.terms[j]) * coef[j] - image[j];
      image[j] = centred / run.statistics.weight + mean[j] * shift;
    }
    image.push_back(shift);
    pool.poll();
    return image;
  };
  return 2 / largest_eigenvalue(p + 1, hessian);
}

}  // namespace

Solution textbook_descent(const Problem& problem, Index target, const Options& options, double rate,
                          ThreadPool& pool) {
  DescentState run(problem, target, options);
  Progress& now = run.now;
  KktCheck& kkt = now.kkt;
  const Index p = run.features();
  const double weight = run.statistics.weight;
  const Array& mean = run.statistics.centre.high;
  const Array scales = kkt.step_scales(run.terms, {});
  const double target_size =
      std::sqrt(run.statistics.squares[p + target] / weight) + std::abs(mean[p + target]);
  // With an intercept, a constant target gives errors nothing else to be relative to.
  kkt.add_to_target_norm(std::abs(mean[p + target]) * std::sqrt(weight));

  // The problem's residuals are centred, and the textbook's are those plus their mean.
  double intercept = 0;
  double mean_residual = mean[p + target] - kernels().dot(mean.data(), now.coef.data(), p);
  run.history.push_back(run.cost() + mean_residual * mean_residual / 2);
  for (bool stable = false;; ++now.iterations) {
    pool.poll();
    now.update_accuracy(run.terms);
    const double excess = std::abs(mean_residual) - 8 * kEpsilon * std::abs(intercept);
    if (excess > 0) now.accuracy = std::max(now.accuracy, excess / target_size);
    if (now.accuracy <= options.descent.tol || now.iterations >= options.descent.max_iter) break;

    const Progress before = now;
    for (Index j = 0; j < p; ++j) {
      const Term& term = run.terms[j];
      const double slope = (now.correlation[j] - kkt.l2(term) * now.coef[j]) / weight;
      now.coef[j] =
          kkt.prox(term, now.coef[j] + rate * (slope + mean[j] * mean_residual), rate / weight);
    }
    intercept += rate * mean_residual;
    mean_residual = mean[p + target] - intercept - kernels().dot(mean.data(), now.coef.data(), p);
    now.correlation = problem.correlation(target, now.coef);
    kkt.observe_curvature(run.curvature(before, now, scales));

    const double cost = run.cost() + mean_residual * mean_residual / 2;
    if (cost >= run.history.back()) kkt.allow_more_noise();
    if (!stable && !(cost <= run.history.back())) {  // divergence, or else rounding
      const double limit = largest_stable_rate(run, options.fit_intercept, pool);
      if (rate >= limit) {
        throw Divergence(text("gradient descent diverges at learning_rate ", rate,
                              "; the largest stable rate for this data is ", limit,
                              ". Give a smaller one, or 'auto'"),
                         limit);
      }
      stable = true;
    }
    run.history.push_back(cost);
  }
  Solution result = run.solution(options.descent);
  result.intercept = intercept;
  result.correction = 0;
  result.rss += weight * mean_residual * mean_residual;
  result.dual_gap += mean_residual * mean_residual / 2;
  return result;
}

Solution accelerated_descent(const Problem& problem, Index target, const Options& options,
                             std::span<const Index> collinear, ThreadPool& pool) {
  DescentState run(problem, target, options);
  Progress& now = run.now;
  KktCheck& kkt = now.kkt;
  const Index p = run.features();
  const Array scales = kkt.step_scales(run.terms, collinear);
  const Array jacobi_scales = kkt.step_scales(run.terms, {});
  run.history.push_back(run.cost());

  // Correlations are affine in the coefficients, so Nesterov's extrapolation needs no pass over X.
  Progress extrapolated = now;
  Progress next = now;
  double lipschitz = 1;
  for (double since_restart = 0; !now.should_stop(run.terms, options.descent); ++now.iterations) {
    for (bool accepted = false; !accepted;) {
      pool.poll();
      for (Index j = 0; j < p; ++j) {
        const Term& term = run.terms[j];
        const double rate = scales[j] / lipschitz;
        const double slope = extrapolated.correlation[j] - kkt.l2(term) * extrapolated.coef[j];
        next.coef[j] = kkt.prox(term, extrapolated.coef[j] + rate * slope, rate);
      }
      next.correlation = problem.correlation(target, next.coef);
      // The scaled Hessian's trace, at most p, bounds the curvature. Any more is rounding error.
      const double observed =
          std::min(run.curvature(extrapolated, next, scales), static_cast<double>(p));
      double change = 0;
      for (Index j = 0; j < p; ++j) {
        const double mean_correlation = (now.correlation[j] + next.correlation[j]) / 2;
        change += kkt.change(run.terms[j], now.coef[j], next.coef[j]) -
                  mean_correlation * (next.coef[j] - now.coef[j]);
      }
      if (observed > lipschitz) {
        lipschitz = 1.1 * observed;
      } else if (change > 0 && since_restart > 0) {  // momentum has overshot
        extrapolated = now;
        since_restart = 0;
      } else {
        accepted = true;
        if (change >= 0) kkt.allow_more_noise();
      }
    }
    kkt.observe_curvature(run.curvature(now, next, jacobi_scales));
    const double momentum = since_restart / (since_restart + 3);
    since_restart += 1;
    for (Index j = 0; j < p; ++j) {
      extrapolated.coef[j] = next.coef[j] + momentum * (next.coef[j] - now.coef[j]);
      extrapolated.correlation[j] =
          next.correlation[j] + momentum * (next.correlation[j] - now.correlation[j]);
    }
    now.coef.swap(next.coef);
    now.correlation.swap(next.correlation);
    // The step is known to descend, from a difference that is more accurate than the cost itself.
    run.history.push_back(std::min(run.cost(), run.history.back()));
  }
  return run.solution(options.descent);
}

}  // namespace gramfit::detail

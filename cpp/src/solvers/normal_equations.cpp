#include "solvers/normal_equations.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "linalg/many_solves.hpp"
#include "penalty/penalty.hpp"
#include "problem/relations.hpp"

namespace gramfit::detail {
namespace {

/// For many targets and a regular system. False if they are better solved one by one.
bool solve_together(const ModelMoments& sums, const Penalty& penalty, Coefficients& result,
                    ThreadPool& pool) {
  if (!result.collinear.empty() || !are_many(sums->targets(), sums->features())) return false;
  const System system = sums.system(penalty);
  auto solutions = solve_many(system, sums->xy, pool);
  if (!solutions) return false;
  result.of_targets = *std::move(solutions);
  // By the normal equations, the fit explains coef . (xy + ridge coef).
  std::vector<double> rss(sums->targets());
  std::atomic<bool> nearly_exact = false;
  pool.split(sums->targets(), ceil_div(20'000, sums->features()), [&](Range targets) {
    ExtendedVector pull(sums->features());
    for (Index t = targets.begin; t < targets.end; ++t) {
      const ExtendedVector& coef = result.of_targets[t];
      for (Index j = 0; j < coef.size(); ++j) pull.set(j, coef[j] * system.ridge[j]);
      rss[t] = (sums->yy[t] - dot(coef, sums->xy[t]) - dot(coef, pull)).high;
      if (rss[t] < kLeastResidualFraction * (sums->yy.high[t] + sums->squared_terms(coef.high)))
        nearly_exact = true;
    }
  });
  if (!nearly_exact) result.rss = std::move(rss);
  return true;
}

}  // namespace

/// slope = sum((x - mean x)(y - mean y)) / sum((x - mean x)^2)
Coefficients solve_by_summation(const ModelMoments& sums) {
  const bool constant = sums.constant()[0];
  Coefficients result{.rank = constant ? 0 : 1};
  for (const ExtendedVector& xy : sums->xy) {
    result.of_targets.emplace_back(1).set(0, constant ? 0.0 : xy[0] / sums->xx(0, 0));
  }
  return result;
}

Coefficients solve_normal_equations(const ModelMoments& sums, const Factor& factor,
                                    const Penalty& penalty, ThreadPool& pool) {
  Coefficients result{std::vector<ExtendedVector>(sums->targets()), factor.rank(),
                      factor.collinear(), factor.dependences()};
  if (solve_together(sums, penalty, result, pool)) return result;
  const Index p = sums->features();
  pool.split(sums->targets(), ceil_div(200'000, p * (p + 32)), [&](Range targets) {
    for (Index t = targets.begin; t < targets.end; ++t) {
      result.of_targets[t] = factor.solve(sums->xy[t]);
      factor.remove_null_part(result.of_targets[t]);
    }
  });
  return result;
}

Fit to_fit(const ModelMoments& sums, const Coefficients& coefficients, const Options& options) {
  Fit fit;
  fit.rows = sums->rows;
  fit.collinear = coefficients.collinear;
  if (is_least_squares(options.penalty) && coefficients.rank < sums->features()) {
    fit.domain = domain_of(sums.statistics(), coefficients.dependences);
  }
  const auto statistics =
      coefficients.rss.empty() ? std::nullopt : std::optional(sums.statistics());
  fit.targets.reserve(sums->targets());
  for (Index t = 0; t < sums->targets(); ++t) {
    const ExtendedVector& coef = coefficients.of_targets[t];
    fit.targets.push_back(statistics ? statistics->solution(t, coef, coefficients.rss[t])
                                     : sums.solution(t, coef));
    fit.targets.back().rank = coefficients.rank;
  }
  return fit;
}

}  // namespace gramfit::detail

#include "solvers/normal_equations.hpp"

#include <algorithm>
#include <cmath>

#include "penalty/penalty.hpp"
#include "problem/relations.hpp"

namespace gramfit::detail {
namespace {

/// slope = sum((x - mean x)(y - mean y)) / sum((x - mean x)^2)
Coefficients solve_by_summation(const ModelMoments& sums) {
  const bool constant = sums.constant()[0];
  Coefficients result{.rank = constant ? 0 : 1};
  for (const ExtendedVector& xy : sums->xy) {
    result.of_targets.emplace_back(1).set(0, constant ? 0.0 : xy[0] / sums->xx(0, 0));
  }
  return result;
}

}  // namespace

std::optional<Coefficients> solve_normal_equations(const ModelMoments& sums, Precision precision,
                                                   const Options& options, ThreadPool& pool) {
  if (options.solver == Solver::summation) return solve_by_summation(sums);
  const auto factor = precision == Precision::standard
                          ? Factor::in_double(sums.system(options.penalty), pool)
                          : sums.factor(options.penalty, pool, sums->targets());
  if (!factor) return std::nullopt;
  return solve_normal_equations(sums, *factor, pool);
}

Coefficients solve_normal_equations(const ModelMoments& sums, const Factor& factor,
                                    ThreadPool& pool) {
  Coefficients result{std::vector<ExtendedVector>(sums->targets()), factor.rank(),
                      factor.collinear(), factor.dependences()};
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
  for (Index t = 0; t < sums->targets(); ++t) {
    fit.targets.push_back(sums.solution(t, coefficients.of_targets[t]));
    fit.targets.back().rank = coefficients.rank;
  }
  return fit;
}

}  // namespace gramfit::detail

#include "solvers/normal_equations.hpp"

#include <algorithm>
#include <cmath>

#include "fit/domain.hpp"
#include "moments/components.hpp"
#include "penalty/penalty.hpp"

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

Statistics ModelMoments::statistics() const {
  const Index p = centred_.features();
  Statistics result(p, centred_.targets());
  result.rows = centred_.rows;
  result.weight = centred_.weight.high;
  for (Index j = 0; j < centred_.mean.size(); ++j) {
    result.epsilon[j] = j < p ? centred_.epsilon[j] : centred_.target_epsilon[j - p];
    const Extended scatter = j < p ? centred_.xx(j, j) : centred_.yy[j - p];
    result.record(j, centred_.mean[j], scatter.high, !uncentred_);
  }
  result.constant = constant();
  return result;
}

std::vector<double> ModelMoments::variances() const {
  std::vector<double> each(centred_.features());
  for (Index j = 0; j < std::ssize(each); ++j) {
    const double squares = centred_.xx(j, j).high;
    const bool constant =
        is_constant(squares, centred_.mean.high[j], centred_.weight.high, centred_.epsilon[j]);
    each[j] = constant ? 0 : squares / centred_.weight.high;
  }
  return each;
}

std::vector<bool> ModelMoments::constant() const {
  const MomentsData& sums = **this;
  std::vector<bool> each(sums.features(), true);
  const Index count = first_null_component(centred_);
  for (Index j = 0; j < count; ++j) {
    each[j] = is_constant(sums.xx(j, j).high, sums.mean.high[j], sums.weight.high, sums.epsilon[j]);
  }
  return each;
}

System ModelMoments::system(const Penalty& penalty) const {
  const double weight = centred_.weight.high;
  System system{(*this)->xx, ColumnPenalties(penalty, weight, variances()).l2, {}, constant()};
  for (Index j = 0; j < centred_.features(); ++j) {
    const double mean = centred_.mean.high[j];
    const double length = std::sqrt(centred_.xx(j, j).high + weight * mean * mean);
    system.rounding.push_back(rounding_error(centred_.epsilon[j]) * length);
  }
  return system;
}

bool ModelMoments::spans_constant(const Factor& factor) const {
  // Regress a column of ones on the others.
  const double weight = centred_.weight.high;
  ExtendedVector cross(centred_.features());
  cross.add(centred_.weight, centred_.mean);
  const ExtendedVector coef = factor.solve(cross);
  const double gap = (1.0 - dot(coef, centred_.mean)).high;
  const double left = dot(coef, centred_.xx * coef).high + weight * gap * gap;
  // A column far from zero is nearly constant too, but there nothing has cancelled.
  double rounding = 1e-12 * centred_.squared_terms(coef.high);
  for (Index j = 0; j < coef.size(); ++j) {
    const double term = coef.high[j] * centred_.mean.high[j];
    rounding += weight * std::pow(2 * rounding_error(centred_.epsilon[j]) * term, 2);
  }
  return left <= std::clamp(rounding, 1e-30 * weight, 1e-12 * weight);
}

Solution ModelMoments::solution(Index target, const ExtendedVector& coef) const {
  const MomentsData& sums = **this;
  Solution solution = solution_about(sums.mean, target, coef);
  solution.rss = std::max(sums.residual_squares(target, coef).high, 0.0);
  const bool flat = is_constant(sums.yy.high[target], sums.target_mean(target).high,
                                sums.weight.high, sums.target_epsilon[target]);
  solution.tss = flat ? 0 : sums.yy.high[target];
  return solution;
}

std::optional<Coefficients> solve_normal_equations(const ModelMoments& sums, const Options& options,
                                                   bool double_only, ThreadPool& pool) {
  if (options.solver == Solver::summation) return solve_by_summation(sums);
  const System system = sums.system(options.penalty);
  const auto factor = double_only ? Factor::in_double(system, pool) : Factor::of(system, pool);
  if (!factor) return std::nullopt;
  Coefficients result{std::vector<ExtendedVector>(sums->targets()), factor->rank(),
                      factor->collinear(), factor->dependences()};
  const Index p = sums->features();
  pool.split(sums->targets(), ceil_div(200'000, p * (p + 32)), [&](Range targets) {
    for (Index t = targets.begin; t < targets.end; ++t) {
      result.of_targets[t] = factor->solve(sums->xy[t]);
      factor->remove_null_part(result.of_targets[t]);
    }
  });
  return result;
}

Fit to_fit(const ModelMoments& sums, const Coefficients& coefficients, const Options& options) {
  Fit fit;
  fit.rows = sums->rows;
  fit.solver = options.solver == Solver::summation ? Solver::summation : Solver::cholesky;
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

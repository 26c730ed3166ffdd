#include "problem/model_moments.hpp"

#include <algorithm>
#include <cmath>

#include "moments/components.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

Statistics ModelMoments::statistics() const {
  const Index p = centred_.features();
  Statistics result(p, centred_.targets());
  result.rows = centred_.rows;
  result.weight = centred_.weight.high;
  for (Index j = 0; j < centred_.mean.size(); ++j) {
    result.epsilon[j] = j < p ? centred_.epsilon[j] : centred_.target_epsilon[j - p];
    result.record(j, centred_.mean[j], centred_.squares(j).high, !uncentred_);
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
  const Index count = is_derived() ? sums.features() : first_null_component(centred_);
  for (Index j = 0; j < count; ++j) {
    const double squares = sums.xx(j, j).high;
    each[j] = is_derived()
                  ? std::sqrt(squares) <= rounding_[j]
                  : is_constant(squares, sums.mean.high[j], sums.weight.high, sums.epsilon[j]);
  }
  return each;
}

double ModelMoments::rounding(Index column) const {
  if (is_derived()) return rounding_[column];
  const Index p = centred_.features();
  const double mean = centred_.mean.high[column];
  return rounding_error(column < p ? centred_.epsilon[column]
                                   : centred_.target_epsilon[column - p]) *
         std::sqrt(centred_.squares(column).high + centred_.weight.high * mean * mean);
}

System ModelMoments::system(const Penalty& penalty) const {
  const double weight = centred_.weight.high;
  System system{(*this)->xx, ColumnPenalties(penalty, weight, variances()).l2, {}, constant()};
  for (Index j = 0; j < centred_.features(); ++j) system.rounding.push_back(rounding(j));
  return system;
}

std::unique_ptr<Factor> ModelMoments::factor(const Penalty& penalty, ThreadPool& pool,
                                             std::optional<Index> solves) const {
  const System declared = system(penalty);
  auto factor = Factor::of(declared, pool, solves);
  const auto is_single_precision = [&](Index j) { return centred_.epsilon[j] > kLastDigit; };
  if (factor->is_exactly_dependent() ||
      std::ranges::none_of(factor->collinear(), is_single_precision))
    return factor;

  // The bound on rounding is a worst case, which a real difference can fall below.
  const auto with_less_rounding = [&](double fraction) {
    System finer = declared;
    for (Index j = 0; j < centred_.features(); ++j) {
      if (is_single_precision(j))
        finer.rounding[j] *= std::max(fraction, kLastDigit / centred_.epsilon[j]);
    }
    return Factor::extended(finer, pool);
  };
  const auto finest = with_less_rounding(0);
  for (int bits = 2; bits < 64 && predicts_better(*finest, *factor, declared); bits += 2) {
    factor = with_less_rounding(std::ldexp(1.0, -bits));
  }
  return factor;
}

/// An F test, for a gain that rounding cannot account for.
bool ModelMoments::predicts_better(const Factor& finer, const Factor& coarser,
                                   const System& system) const {
  const MomentsData& sums = **this;
  const auto added = static_cast<double>(finer.rank() - coarser.rank());
  const auto residual_df = static_cast<double>(sums.rows - finer.rank() - 1);
  for (Index t = 0; t < sums.targets() && added > 0 && residual_df >= 5; ++t) {
    ExtendedVector coef = coarser.solve(sums.xy[t]);
    coarser.remove_null_part(coef);
    const double rss = sums.residual_squares(t, finer.solve(sums.xy[t])).high;
    const double gain = sums.residual_squares(t, coef).high - rss;
    double rounding = 1e-10 * sums.yy.high[t];
    for (Index j = 0; j < coef.size(); ++j)
      rounding += std::pow(system.rounding[j] * coef.high[j], 2);
    const double critical_value = (16 + 3 * added) * (1 + 20 / residual_df);  // about p < 1e-4
    if (gain > rounding && gain > critical_value * rss / residual_df) return true;
  }
  return false;
}

bool ModelMoments::spans_constant(const Factor& factor) const {
  // Regress a column of ones on the others.
  const double weight = centred_.weight.high;
  ExtendedVector cross(centred_.features());
  cross.add(centred_.weight, centred_.mean);
  const ExtendedVector coef = factor.solve(cross);
  const double mean_residual = (1.0 - dot(coef, centred_.mean)).high;
  const double rss = dot(coef, centred_.xx * coef).high + weight * mean_residual * mean_residual;
  // The tolerance follows the cancellation, so that a column with a large mean is not taken for
  // one.
  double rounding = 1e-12 * centred_.squared_terms(coef.high);
  for (Index j = 0; j < coef.size(); ++j) {
    const double term = coef.high[j] * centred_.mean.high[j];
    rounding += weight * std::pow(2 * rounding_error(centred_.epsilon[j]) * term, 2);
  }
  return rss <= std::clamp(rounding, 1e-30 * weight, 1e-12 * weight);
}

Solution ModelMoments::solution(Index target, const ExtendedVector& coef) const {
  const MomentsData& sums = **this;
  Solution solution = solution_about(sums.mean, target, coef);
  solution.rss = std::max(sums.residual_squares(target, coef).high, 0.0);
  const bool is_constant_target = is_constant(sums.yy.high[target], sums.target_mean(target).high,
                                              sums.weight.high, sums.target_epsilon[target]);
  solution.tss = is_constant_target ? 0 : sums.yy.high[target];
  return solution;
}

}  // namespace gramfit::detail

#include "penalty/penalty.hpp"

#include <algorithm>
#include <cmath>

namespace gramfit::detail {

bool is_bounded(const Penalty& penalty) {
  const auto finite = [](double bound) { return std::isfinite(bound); };
  return penalty.positive || std::ranges::any_of(penalty.lower, finite) ||
         std::ranges::any_of(penalty.upper, finite);
}

std::vector<Index> group_sizes(const Penalty& penalty) {
  std::vector<Index> counts(penalty.groups.size());
  for (const Index group : penalty.groups) ++counts[group];
  std::vector<Index> sizes = penalty.groups;
  for (Index& each : sizes) each = counts[each];
  return sizes;
}

ColumnPenalties ColumnPenalties::penalty_weights(const Penalty& penalty,
                                                 std::span<const double> variances) {
  ColumnPenalties weights;
  weights.l1 = penalty.factors.empty() ? std::vector<double>(variances.size(), 1) : penalty.factors;
  weights.l2 = weights.l1;
  for (Index j = 0; penalty.standardize && j < std::ssize(variances); ++j) {
    weights.l1[j] *= std::sqrt(variances[j]);
    weights.l2[j] *= variances[j];
  }
  for (Index j = 0; const Index size : group_sizes(penalty)) {
    weights.l1[j++] *= std::sqrt(static_cast<double>(size));
  }
  return weights;
}

ColumnPenalties::ColumnPenalties(const Penalty& penalty, double weight,
                                 std::span<const double> variances)
    : ColumnPenalties(penalty_weights(penalty, variances)) {
  const double absolute = std::min(lasso_strength(penalty, weight), kMaxPenalty);
  const double quadratic = std::min(ridge_alpha(penalty, weight), kMaxPenalty);
  for (double& value : l1) value = std::min(value * absolute, kMaxPenalty);
  for (double& value : l2) value = std::min(value * quadratic, kMaxPenalty);
}

}  // namespace gramfit::detail

#include "penalty/penalty.hpp"

#include <algorithm>
#include <cmath>

namespace gramfit::detail {

ColumnPenalties ColumnPenalties::penalty_weights(const Penalty& penalty,
                                                 std::span<const double> variances) {
  ColumnPenalties penalty_weights;
  penalty_weights.l1 =
      penalty.factors.empty() ? std::vector<double>(variances.size(), 1) : penalty.factors;
  penalty_weights.l2 = penalty_weights.l1;
  for (Index j = 0; penalty.standardize && j < std::ssize(variances); ++j) {
    penalty_weights.l1[j] *= std::sqrt(variances[j]);
    penalty_weights.l2[j] *= variances[j];
  }
  return penalty_weights;
}

ColumnPenalties::ColumnPenalties(const Penalty& penalty, double weight,
                                 std::span<const double> variances)
    : ColumnPenalties(penalty_weights(penalty, variances)) {
  const double absolute = std::min(lasso_strength(penalty, weight), kStrongestPenalty);
  const double quadratic = std::min(ridge_alpha(penalty, weight), kStrongestPenalty);
  for (double& value : l1) value = std::min(value * absolute, kStrongestPenalty);
  for (double& value : l2) value = std::min(value * quadratic, kStrongestPenalty);
}

}  // namespace gramfit::detail

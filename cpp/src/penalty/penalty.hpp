// The strength of the penalty in each column, as every solver uses it.
#pragma once

#include <span>
#include <vector>

#include "data/rounding.hpp"
#include "gramfit/fit.hpp"

namespace gramfit::detail {

/// Enough to zero every coefficient, for any data that can be squared. More could overflow.
constexpr double kMaxPenalty = 1e300;

inline bool is_penalised(const Penalty& penalty) {
  return penalty.kind != Penalty::Kind::none && penalty.alpha > 0;
}

inline bool is_least_squares(const Penalty& penalty) {
  return !is_penalised(penalty) && !penalty.positive;
}

/// Whether the objective is quadratic, so that a linear solve minimises it.
inline bool is_smooth(const Penalty& penalty) {
  return !penalty.positive &&
         (penalty.kind != Penalty::Kind::elastic_net || penalty.alpha * penalty.l1_ratio == 0);
}

/// The penalty's quadratic part as ridge's alpha, for a given total weight.
inline double ridge_alpha(const Penalty& penalty, double weight) {
  if (penalty.kind == Penalty::Kind::none) return 0;
  const bool ridge = penalty.kind == Penalty::Kind::ridge;
  return ridge ? penalty.alpha : weight * penalty.alpha * (1 - penalty.l1_ratio);
}

/// What multiplies the sum of absolute coefficients, on the same scale as half of `ridge_alpha`.
inline double lasso_strength(const Penalty& penalty, double weight) {
  return penalty.kind == Penalty::Kind::elastic_net ? weight * penalty.alpha * penalty.l1_ratio : 0;
}

/// Every objective is a multiple of sum(w r^2) / 2 + sum(l1 |b|) + sum(l2 b^2) / 2.
struct ColumnPenalties {
  ColumnPenalties() = default;
  ColumnPenalties(const Penalty& penalty, double weight, std::span<const double> variances);
  /// What multiplies the penalty's strength in each column, from factors and standardising.
  static ColumnPenalties penalty_weights(const Penalty& penalty, std::span<const double> variances);

  std::vector<double> l1;
  std::vector<double> l2;
};

}  // namespace gramfit::detail

// The strength of the penalty in each column, as every solver uses it.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "data/rounding.hpp"
#include "gramfit/fit.hpp"

namespace gramfit::detail {

/// Enough to zero every coefficient, for any data that can be squared. More could overflow.
constexpr double kMaxPenalty = 1e300;

/// A closed interval, by default the whole line.
struct Interval {
  [[nodiscard]] double clamp(double value) const { return std::min(std::max(value, lower), upper); }
  /// Whether a value lies inside, by more than a margin.
  [[nodiscard]] bool surrounds(double value, double margin = 0) const {
    return lower < value - margin && value + margin < upper;
  }
  bool operator==(const Interval&) const = default;

  double lower = -std::numeric_limits<double>::infinity();
  double upper = std::numeric_limits<double>::infinity();
};

inline Interval bounds_of(const Penalty& penalty, Index column) {
  Interval bounds;
  if (!penalty.lower.empty()) bounds.lower = penalty.lower[column];
  if (!penalty.upper.empty()) bounds.upper = penalty.upper[column];
  if (penalty.positive) bounds.lower = std::max(bounds.lower, 0.0);
  return bounds;
}

/// Whether any coefficient has a finite bound.
bool is_bounded(const Penalty& penalty);

/// For each column, the size of its group. Empty if the penalty has no groups.
std::vector<Index> group_sizes(const Penalty& penalty);

inline bool is_penalised(const Penalty& penalty) {
  return penalty.kind != Penalty::Kind::none && penalty.alpha > 0;
}

inline bool is_least_squares(const Penalty& penalty) {
  return !is_penalised(penalty) && !is_bounded(penalty);
}

/// Whether the objective is quadratic, so that a linear solve minimises it.
inline bool is_smooth(const Penalty& penalty) {
  return !is_bounded(penalty) &&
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
  /// What multiplies the penalty's strength in each column, from factors, standardising and the
  /// size of its group.
  static ColumnPenalties penalty_weights(const Penalty& penalty, std::span<const double> variances);

  std::vector<double> l1;
  std::vector<double> l2;
};

}  // namespace gramfit::detail

// What every solver agrees on: the penalty of each column, and what counts as constant.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "data/integers.hpp"
#include "gramfit/errors.hpp"
#include "gramfit/fit.hpp"
#include "support/text.hpp"

namespace gramfit::detail {

/// This empties a model of any data that can be squared. A stronger penalty could overflow.
constexpr double kStrongestPenalty = 1e300;

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

/// Files hold 15 significant digits. This is the most that a step in the last is worth.
inline constexpr double kLastDigit = 1e-14;

/// Whether a column's centred squares are no more than a last-digit wobble about its mean.
/// Exact integers step by one however large they are, so only the sums' own error is allowed them.
inline bool is_constant(double squares, double mean, double weight, double epsilon) {
  const double digit = kLastDigit * std::abs(mean);
  const double wobble = epsilon == kExact ? std::min(digit, 1e-10) : digit;
  return squares <= weight * wobble * wobble;
}

/// The relative error taken to be rounding in cells of a given machine epsilon: half a step in the
/// last digit of their type, or of a file if that is more.
inline double rounding_error(double epsilon) {
  return epsilon == kExact ? 0 : std::max(epsilon, kLastDigit) / 2;
}

inline bool is_penalised(const Penalty& penalty) {
  return penalty.kind != Penalty::Kind::none && penalty.alpha > 0;
}

inline bool is_least_squares(const Penalty& penalty) {
  return !is_penalised(penalty) && !penalty.positive;
}

/// Whether the objective has no corners, so that a linear solve minimises it.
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

template <class... Parts>
void require(bool holds, const Parts&... message) {
  if (!holds) throw InvalidInput(text(message...));
}

/// Throws `InvalidInput` for options that are out of range or do not go together.
void check_options(const Options& options, Index features);

}  // namespace gramfit::detail

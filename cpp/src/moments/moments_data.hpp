// What a `Moments` holds, and its algebra.
#pragma once

#include <span>
#include <vector>

#include "support/extended.hpp"

namespace gramfit::detail {

struct MomentsData {
  MomentsData(Index features, Index targets) : MomentsData(Symmetric(features), targets) {}
  MomentsData(Symmetric products, Index targets);

  [[nodiscard]] Index features() const { return xx.size; }
  [[nodiscard]] Index targets() const { return yy.size(); }
  [[nodiscard]] Extended target_mean(Index target) const { return mean[features() + target]; }

  /// The centred sum of squares of a column of [X y].
  [[nodiscard]] Extended squares(Index j) const {
    return j < features() ? xx(j, j) : yy[j - features()];
  }

  /// Adds `factor * left * right'` to the cross-products. Both run over the columns of [X y].
  void add_outer(Extended factor, const ExtendedVector& left, const ExtendedVector& right);

  /// Clears the rounding error from a constant integer column of [X y].
  void make_constant(Index column);

  /// Adds other rows, by the pairwise update of Chan, Golub and LeVeque, in double-double.
  void merge(const MomentsData& other);

  /// The moments of the given features, in that order. An index of -1 is a column of zeros.
  [[nodiscard]] MomentsData select(std::span<const Index> chosen) const;

  /// Cross-products about zero, with means of zero: what a fit without an intercept needs.
  [[nodiscard]] MomentsData about_origin() const;

  /// The weighted sum of squared residuals about their mean. Rounding may leave it below zero.
  [[nodiscard]] Extended residual_squares(Index target, const ExtendedVector& coef) const;

  /// sum(coef[j]^2 xx(j, j)): the scale of the terms that cancel in `residual_squares`.
  [[nodiscard]] double squared_terms(std::span<const double> coef) const;

  /// Rows of positive weight, their total weight, and the sum of their weights' logarithms.
  Index rows = 0;
  Extended weight;
  double log_weight = 0;
  /// Of the columns of [X y].
  ExtendedVector mean;
  /// Weighted cross-products about the means.
  Symmetric xx;
  std::vector<ExtendedVector> xy;
  ExtendedVector yy;
  /// For each feature and for each target, the machine epsilon of the type that it was read from,
  /// or `kExact`.
  std::vector<double> epsilon;
  std::vector<double> target_epsilon;
};

}  // namespace gramfit::detail

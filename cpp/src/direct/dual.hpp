// Least squares and ridge for more columns than rows, through the products of the rows.
#pragma once

#include <optional>
#include <vector>

#include "data/profile.hpp"
#include "gramfit/fit.hpp"
#include "moments/gram.hpp"

namespace gramfit::detail {

/// With Z the centred columns, each divided by the root of its share of the penalty, and each row
/// times the root of its weight, ridge's coefficients on Z are Z' inverse(Z Z' + alpha) y.
class Dual {
 public:
  Dual(const Dataset& data, const Options& options, Team& team);

  /// Z Z'. With an intercept, the direction that centring empties is filled in again.
  [[nodiscard]] Symmetric row_products(Precision precision) const;

  /// Empty in the one case that it cannot do: least squares whose rows are dependent until some
  /// columns of a far greater size are counted.
  [[nodiscard]] std::optional<Fit> solve() const;

 private:
  void set_columns_apart();
  /// Centres a vector over the rows, and multiplies it by the roots of the weights.
  [[nodiscard]] ExtendedVector weigh(const Matrix& matrix, Index column) const;
  void remove_mean(ExtendedVector& weighted) const;
  [[nodiscard]] ExtendedVector combine_rows(ExtendedVector amounts, Precision precision) const;

  const Dataset& data_;
  const Options& options_;
  Team& team_;
  Profile profile_;
  double alpha_;
  ExtendedVector roots_;
  /// Each column's multiple of alpha, and what turns it into a column of Z: 0 if it is not in Z.
  std::vector<double> shares_;
  Array scale_;
  /// Columns outside Z that get unknowns of their own: those with no penalty, and those so large
  /// that their products would swamp the rest.
  std::vector<Index> apart_;
};

}  // namespace gramfit::detail

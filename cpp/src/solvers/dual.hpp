// Least squares and ridge for more columns than rows, through the products of the rows.
#pragma once

#include <optional>
#include <vector>

#include "gramfit/fit.hpp"
#include "linalg/gram.hpp"
#include "moments/profile.hpp"

namespace gramfit::detail {

/// With Z the centred columns, each divided by the root of its fraction of the penalty, and each
/// row times the root of its weight, ridge's coefficients on Z are Z' inverse(Z Z' + alpha) y.
class Dual {
 public:
  Dual(const Dataset& data, const Options& options, ThreadPool& pool);

  /// Z Z'. With an intercept, the direction that centring empties is filled in again.
  [[nodiscard]] Symmetric row_products(Precision precision) const;
  /// Centres a column of X or y, and multiplies it by the roots of the weights.
  [[nodiscard]] ExtendedVector weigh(const Matrix& matrix, Index column) const;
  [[nodiscard]] const Profile& profile() const { return profile_; }
  /// Columns outside Z that get unknowns of their own: those with no penalty, and those so large
  /// that their products would swamp the rest.
  [[nodiscard]] const std::vector<Index>& border() const { return border_; }
  /// A column's multiple of alpha.
  [[nodiscard]] double penalty_weight(Index column) const { return penalty_weights_[column]; }

  /// Empty in the one case that it cannot do: least squares whose rows are dependent until some
  /// columns of a far greater size are counted.
  [[nodiscard]] std::optional<Fit> solve();
  /// Ridge at an alpha no smaller than that of the options, from the same products.
  [[nodiscard]] Fit solve(double alpha) {
    alpha_ = alpha;
    return solve().value();
  }

 private:
  void choose_border();
  /// `cells` has a value for each row. Only their `centre` may have been rounded.
  [[nodiscard]] ExtendedVector weigh(const ExtendedVector& cells, double centre) const;
  /// The predictions of some coefficients, centred and weighted.
  [[nodiscard]] ExtendedVector image(const Array& coef) const;
  void remove_mean(ExtendedVector& weighted) const;
  [[nodiscard]] ExtendedVector combine_rows(ExtendedVector amounts) const;

  const Dataset& data_;
  const Options& options_;
  ThreadPool& pool_;
  Profile profile_;
  double alpha_;
  ExtendedVector roots_;
  std::vector<double> penalty_weights_;
  /// What turns each column into one of Z: 0 if it is not in Z.
  Array scale_;
  std::vector<Index> border_;
  /// Made by the first solve.
  Symmetric products_;
  Precision precision_ = Precision::standard;
};

}  // namespace gramfit::detail

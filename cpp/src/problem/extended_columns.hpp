// The columns of the data in double-double, centred, with each row times the root of its weight.
#pragma once

#include "gramfit/plan.hpp"
#include "moments/profile.hpp"

namespace gramfit::detail {

/// The data and its profile must outlive it.
class ExtendedColumns {
 public:
  ExtendedColumns(const Dataset& data, const Profile& profile, bool fit_intercept,
                  ThreadPool& pool);

  [[nodiscard]] const ExtendedVector& root_weights() const { return roots_; }
  [[nodiscard]] ExtendedVector feature(Index j) const { return read(data_.x(), j, j); }
  [[nodiscard]] ExtendedVector target(Index t) const {
    return read(data_.y(), t, data_.features() + t);
  }
  /// The predictions of some coefficients, centred and weighted, but summed in double.
  [[nodiscard]] ExtendedVector predictions(const Array& coef) const;
  /// The same in double-double, from 64-bit integers that are rounded.
  [[nodiscard]] ExtendedVector exact_predictions(const Array& coef) const;
  /// Projects out the intercept's column, if there is one.
  void remove_mean(ExtendedVector& weighted) const;
  /// The product of every feature with such a column.
  [[nodiscard]] ExtendedVector correlate(ExtendedVector weighted, Precision precision) const;
  /// Z Z' weighted, where Z is the features times their `scales`. Rounds 64-bit integers.
  [[nodiscard]] ExtendedVector times_row_products(ExtendedVector weighted,
                                                  const Array& scales) const;

 private:
  [[nodiscard]] ExtendedVector row_factors(ExtendedVector weighted) const;
  /// Calls `visit(j, cells)` on each feature as it is, on several threads. Each takes
  /// `columns_per_task` in order.
  template <class Visit>
  void each_column(const Visit& visit) const;
  [[nodiscard]] Index columns_per_task() const;
  /// The sum of the features, each times `factor_of(j, cells)`, centred and weighted.
  template <class FactorOf>
  [[nodiscard]] ExtendedVector combination(const FactorOf& factor_of) const;
  /// Centres and weights one value for each row. `centre` must be close to their mean.
  [[nodiscard]] ExtendedVector weigh(const ExtendedVector& cells, double centre) const;
  [[nodiscard]] ExtendedVector read(const Matrix& matrix, Index column, Index place) const;

  const Dataset& data_;
  const Profile& profile_;
  bool fit_intercept_;
  ThreadPool& pool_;
  ExtendedVector roots_;
};

}  // namespace gramfit::detail

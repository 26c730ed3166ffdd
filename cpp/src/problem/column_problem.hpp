// The problem for wide or sparse data: the columns themselves, centred as they are read.
#pragma once

#include "linalg/sparse_cholesky.hpp"
#include "moments/profile.hpp"
#include "problem/extended_columns.hpp"
#include "problem/problem.hpp"
#include "problem/sparse_hessian.hpp"

namespace gramfit::detail {

/// r'r and X'r for some rows, centred by the means of the whole data set.
struct ResidualSums {
  double squares;
  /// Empty unless asked for.
  Array correlation;
};

ResidualSums residual_sums(const Dataset& data, const Statistics& whole, Index target,
                           const Array& coef, bool correlate, ThreadPool& pool);

/// The data must outlive it.
class ColumnProblem : public CoordinateProblem {
 public:
  ColumnProblem(const Dataset& data, bool fit_intercept, Precision precision, ThreadPool& pool)
      : data_(data),
        pool_(pool),
        profile_(data, fit_intercept, pool),
        fit_intercept_(fit_intercept),
        precision_(precision) {}

  [[nodiscard]] const Profile& statistics() const override { return profile_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  void multiply(std::span<Direction* const> directions) const override;
  [[nodiscard]] Index directions_at_once() const override;
  [[nodiscard]] Array cross(Index target) const override;
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;
  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] Precision precision() const override { return precision_; }
  [[nodiscard]] ExtendedVector extended_correlation(Index target,
                                                    const ExtendedVector& coef) const override;
  [[nodiscard]] Symmetric extended_products(std::span<const Index> columns) const override;
  [[nodiscard]] std::optional<Index> rank_of(std::span<const Index> columns) const override;
  [[nodiscard]] bool has_inverse(Index steps) const override;
  [[nodiscard]] Inverse inverse(const Array& ridge) const override;
  [[nodiscard]] Schedule schedule() const override;
  [[nodiscard]] ExtendedColumns extended_columns() const {
    return {data_, profile_, fit_intercept_, pool_};
  }

 protected:
  const Dataset& data_;
  ThreadPool& pool_;

 private:
  Profile profile_;
  bool fit_intercept_;
  Precision precision_;
  /// Made by the first `multiply`, and null if there can be none.
  mutable std::optional<std::unique_ptr<SparseHessian>> hessian_;
  mutable bool analysed_ = false;
  mutable std::optional<SparseCholesky> factor_;
};

}  // namespace gramfit::detail

// The problem for tall data: X'X stands in for the rows.
#pragma once

#include "problem/model_moments.hpp"
#include "problem/problem.hpp"

namespace gramfit::detail {

/// The moments must outlive it.
class MomentsProblem final : public CoordinateProblem {
 public:
  MomentsProblem(const MomentsData& sums, bool fit_intercept, Precision precision,
                 ThreadPool& pool);

  [[nodiscard]] const Statistics& statistics() const override { return statistics_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  [[nodiscard]] Array cross(Index target) const override { return sums_->xy[target].high; }
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;
  [[nodiscard]] std::optional<LinearDependence> dependence() const override;
  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] Precision precision() const override { return precision_; }
  [[nodiscard]] ExtendedVector extended_correlation(Index target,
                                                    const ExtendedVector& coef) const override;
  [[nodiscard]] Symmetric extended_products(std::span<const Index> columns) const override;
  [[nodiscard]] Schedule schedule() const override;

  /// Of X'X.
  [[nodiscard]] const double* row(Index i) const { return &products_[i * stride_]; }

 private:
  ModelMoments sums_;
  ThreadPool& pool_;
  Precision precision_;
  Statistics statistics_;
  Index stride_;
  Array products_;
};

}  // namespace gramfit::detail

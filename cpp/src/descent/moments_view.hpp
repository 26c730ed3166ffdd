// The view for tall data: X'X stands in for the rows.
#pragma once

#include "descent/view.hpp"
#include "direct/normal.hpp"

namespace gramfit::detail {

/// Refers to the sums.
class MomentsView final : public CoordinateView {
 public:
  /// `provisional` sums are in double, from data that can be read again.
  MomentsView(const Sums& sums, bool fit_intercept, Team& team, bool provisional = false);

  [[nodiscard]] const Statistics& statistics() const override { return statistics_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  [[nodiscard]] Array cross(Index target) const override { return sums_->xy[target].high; }
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;
  [[nodiscard]] std::optional<Dependence> dependence() const override;
  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] const Sums& finest_sums() const override;
  [[nodiscard]] Pace pace() const override;

  /// Of X'X.
  [[nodiscard]] const double* row(Index i) const { return &products_[i * stride_]; }

 private:
  ModelSums sums_;
  Team& team_;
  bool provisional_;
  Statistics statistics_;
  Index stride_;
  Array products_;
};

}  // namespace gramfit::detail

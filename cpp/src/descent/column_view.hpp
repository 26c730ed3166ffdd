// The view for wide or sparse data: the columns themselves, centred as they are read.
#pragma once

#include "data/profile.hpp"
#include "descent/view.hpp"

namespace gramfit::detail {

/// Of some rows' residuals, about the centre of all the data that they are part of.
struct ResidualSums {
  double squares;
  /// Empty unless asked for.
  Array correlation;
};

ResidualSums residual_sums(const Dataset& data, const Statistics& whole, Index target,
                           const Array& coef, bool correlate, Team& team);

/// Refers to the data.
class ColumnView : public CoordinateView {
 public:
  ColumnView(const Dataset& data, bool fit_intercept, Team& team)
      : data_(data), team_(team), profile_(data, fit_intercept, team) {}

  [[nodiscard]] const Profile& statistics() const override { return profile_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  [[nodiscard]] Array cross(Index target) const override;
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;
  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] const Sums& finest_sums() const override;
  [[nodiscard]] Pace pace() const override;

 protected:
  const Dataset& data_;
  Team& team_;

 private:
  Profile profile_;
};

}  // namespace gramfit::detail

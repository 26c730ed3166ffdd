// The view for wide or sparse data: the columns themselves, centred as they are read.
#pragma once

#include "data/profile.hpp"
#include "descent/view.hpp"

namespace gramfit::detail {

/// The residuals of some rows, about the centre of all the data that they are part of.
class Residuals {
 public:
  Residuals(const Dataset& data, const Statistics& whole, Index target, const Array& coef,
            Team& team);

  [[nodiscard]] double squares() const { return squares_; }
  [[nodiscard]] Array correlation(Team& team) const;

 private:
  const Dataset& data_;
  const Statistics& whole_;
  /// Times the weights.
  Array weighted_;
  Array readable_;
  double squares_ = 0;
};

/// Refers to the data.
class ColumnView final : public CoordinateView {
 public:
  ColumnView(const Dataset& data, bool fit_intercept, Team& team)
      : data_(data), team_(team), profile_(data, fit_intercept, team) {}

  [[nodiscard]] const Profile& statistics() const override { return profile_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  [[nodiscard]] Array cross(Index target) const override;
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;
  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] Pace pace() const override;

 private:
  const Dataset& data_;
  Team& team_;
  Profile profile_;
};

}  // namespace gramfit::detail

#include "descent/column_view.hpp"

#include <algorithm>

#include "descent/residual_sets.hpp"

namespace gramfit::detail {

Residuals::Residuals(const Dataset& data, const Statistics& whole, Index target, const Array& coef,
                     Team& team)
    : data_(data), whole_(whole), weighted_(padded(data.rows())) {
  const Index n = data.rows();
  const Index p = data.features();
  const ExtendedVector& centre = whole.centre;
  // What rounding the centre to double leaves in every residual.
  double offset = -kernels().dot(centre.low.data(), coef.data(), p);
  if (target != View::kNoTarget) {
    data.y().read_columns({0, n}, {target, target + 1}, &centre.high[p], weighted_.data(), 0);
    offset += centre.low[p + target];
  }
  Array negated(p);
  std::ranges::transform(coef, negated.begin(), std::negate{});
  team.split(n, data.x().rows_per_task(), [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) weighted_[i] -= offset;
    data.x().multiply(rows, centre.high.data(), {negated.data(), 0, 1},
                      {&weighted_[rows.begin], 0, 1});
  });
  if (data.weights() == nullptr) {
    squares_ = kernels().dot(weighted_.data(), weighted_.data(), n);
    return;
  }
  Array weights(padded(n));
  data.read_weights({0, n}, weights.data());
  for (Index i = 0; i < n; ++i) {
    const double residual = weights[i] > 0 ? weighted_[i] : 0;
    weighted_[i] = weights[i] * residual;
    squares_ += weighted_[i] * residual;
    weights[i] = weights[i] > 0 ? 1 : 0;
  }
  if (data.skips_zero_weight()) readable_ = std::move(weights);
}

Array Residuals::correlation(Team& team) const {
  Array result(data_.features());
  correlate_columns(data_.x(),
                    {whole_.centre.high.data(),
                     {weighted_.data(), 0, 1},
                     {result.data(), 0, 1},
                     false,
                     readable_.empty() ? nullptr : readable_.data()},
                    team);
  return result;
}

Array ColumnView::correlation(Index target, const Array& coef) const {
  return Residuals(data_, profile_, target, coef, team_).correlation(team_);
}

Array ColumnView::cross(Index target) const {
  return target == 0 ? profile_.first_cross : View::cross(target);
}

double ColumnView::residual_squares(Index target, const Array& coef) const {
  return Residuals(data_, profile_, target, coef, team_).squares();
}

std::unique_ptr<WorkingSet> ColumnView::working_set(Index target) const {
  return residual_set(data_, profile_, target, team_);
}

/// Dense data spends its time reading all columns, which serves four steps as fast as one. Sparse
/// data spends it in sweeps, which one thread must do alone.
CoordinateView::Pace ColumnView::pace() const {
  return data_.x().sparse() != nullptr ? Pace{1, 2} : Pace{4, 1};
}

}  // namespace gramfit::detail

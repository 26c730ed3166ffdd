#include "gramfit/metrics.hpp"

#include <cmath>
#include <limits>

#include "data/dataset.hpp"
#include "data/rounding.hpp"
#include "linalg/gram.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

/// The products of the vectors [1, y - shift, fitted - shift, y - fitted] of one column.
Gram products(const Dataset& data, Index column, const ExtendedVector& shift, ThreadPool& pool) {
  const auto fill = [&](Range rows, Panel& panel) {
    const Index length = padded(rows.size());
    const auto vector = [&](Index i) { return panel.slice(i, 1).high; };
    const Range own{column, column + 1};
    data.read_weights(rows, vector(0));
    data.y().read_columns(rows, own, shift.high.data(), vector(1), 0);
    data.x().read_columns(rows, own, shift.high.data(), vector(2), 0);
    data.y().read_columns(rows, own, nullptr, vector(3), 0);
    data.x().read_columns(rows, own, nullptr, vector(4), 0);
    kernels().add_scaled(vector(3), -1, vector(4), length);
    data.y().each_remainder(rows, own, [&](Index i, Index, double lost) { vector(3)[i] += lost; });
    data.x().each_remainder(rows, own, [&](Index i, Index, double lost) { vector(3)[i] -= lost; });
    for (Index i = 0; shift.low[column] != 0 && i < rows.size(); ++i) {
      vector(1)[i] -= shift.low[column];
      vector(2)[i] -= shift.low[column];
    }
    if (data.weights() == nullptr) {
      panel.weight_totals.positive += rows.size();
    } else {
      panel.weight_totals.positive += kernels().sqrt_weights(vector(0), nullptr, length).positive;
      kernels().transform(panel.slice(1, 3), length, {}, {vector(0), 0, 1}, false);
    }
  };
  // The fifth vector is only working space.
  return gram({5, 4, {0, data.rows()}, fill, nullptr}, Precision::standard, pool);
}

/// Moves the column's `shift` to its mean.
SumsOfSquares of_column(const Dataset& data, Index column, ExtendedVector& shift,
                        ThreadPool& pool) {
  for (bool guessed = true;; guessed = false) {
    const Gram pass = products(data, column, shift, pool);
    const Symmetric& sums = pass.shared;
    if (!std::isfinite(sums(1, 1).high + sums(2, 2).high + sums(3, 3).high)) {
      data.refuse_bad_cells(pool);
      data.refuse_magnitude(data.features() + column, true);
    }
    require_observations(pass.weight_totals.positive);
    const Extended offset = sums(1, 0) / sums(0, 0);
    const double tss = (sums(1, 1) - offset * sums(1, 0)).high;
    const double ess = (sums(2, 2) - offset * (sums(2, 0) * 2.0 - sums(1, 0))).high;
    if (guessed && sums(1, 1).high > 32 * tss) {
      const Extended mean = shift[column] + offset.high;
      shift.set(column, {mean.high, is_coarse(mean.high) ? std::round(mean.low) : 0});
      continue;
    }
    if (tss < kSmallestSquare && (tss > 0 || offset.high != 0)) {
      data.refuse_magnitude(data.features() + column, false);
    }
    shift.set(column, shift[column] + offset);
    return {sums(3, 3).high, std::max(ess, 0.0), std::max(tss, 0.0), sums(0, 0).high,
            pass.weight_totals.positive};
  }
}

void clear_rounding(SumsOfSquares& sums, double mean, double epsilon) {
  if (!is_constant(sums.tss, mean, sums.weight, epsilon)) return;
  sums.tss = 0;
  if (is_constant(sums.rss, mean, sums.weight, epsilon)) sums.rss = sums.ess = 0;
}

}  // namespace
}  // namespace detail

std::vector<SumsOfSquares> sums_of_squares(const DenseView& y, const DenseView& fitted,
                                           const std::optional<DenseView>& weights,
                                           const Execution& execution) {
  if (y.rows != fitted.rows || y.cols != fitted.cols) {
    detail::refuse(detail::Subject{"y"}, "is ", y.rows, " x ", y.cols, ", but the predictions are ",
                   fitted.rows, " x ", fitted.cols, detail::Remedy{"Give one for each value"});
  }
  if (y.rows == 0)
    detail::refuse(detail::Subject{"y"}, "has no rows",
                   detail::Remedy{"A score needs at least one"});
  detail::ThreadPool pool(execution);
  const detail::Dataset data({fitted, y, weights});
  const std::vector<double> medians = data.sample({0, y.rows}).medians;
  detail::ExtendedVector shift{std::span(medians).subspan(y.cols)};
  std::vector<SumsOfSquares> result;
  result.reserve(y.cols);
  for (Index t = 0; t < y.cols; ++t) result.push_back(detail::of_column(data, t, shift, pool));
  const auto epsilon = detail::epsilon_of(data.y(), shift.high.data(), data, {0, y.rows});
  for (Index t = 0; t < y.cols; ++t) detail::clear_rounding(result[t], shift.high[t], epsilon[t]);
  return result;
}

double adjusted_r2(double r2, Index total_df, Index residual_df) {
  if (residual_df <= 0) return std::numeric_limits<double>::quiet_NaN();
  return 1 - (1 - r2) * static_cast<double>(total_df) / static_cast<double>(residual_df);
}

}  // namespace gramfit

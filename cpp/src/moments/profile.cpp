#include "moments/profile.hpp"

#include <algorithm>
#include <cmath>

#include "data/products.hpp"
#include "data/rounding.hpp"

namespace gramfit::detail {
namespace {

/// Weighted sums over each column, about a shift.
class ShiftedSums {
 public:
  /// `operands` holds the weights, then the weights times the centred first target.
  ShiftedSums(const Matrix& matrix, std::span<const double> guess, const Profile& profile,
              const Vectors& operands, ThreadPool& pool)
      : shift_(guess.begin(), guess.end()), sums_(3 * guess.size()), weight_(profile.weight) {
    const Index cols = matrix.cols();
    const double* row_mask = profile.row_mask.empty() ? nullptr : profile.row_mask.data();
    const Matrix::Correlation job{shift_.data(), operands, {sums_.data(), cols, 3}, true, row_mask};
    correlate_columns(matrix, job, pool);
    bool poor_guess = false;
    for (Index j = 0; j < cols; ++j) poor_guess |= squares(j) > 1000 * scatter(j);
    if (!poor_guess) return;
    for (Index j = 0; j < cols; ++j) shift_[j] = mean(j).high;
    correlate_columns(matrix, job, pool);
  }

  [[nodiscard]] double sum(Index j) const { return sums_[j]; }
  [[nodiscard]] Extended mean(Index j) const {
    const double offset = sum(j) / weight_;
    return Extended::sum(shift_[j], is_inexact_constant(j) ? std::round(offset) : offset);
  }
  [[nodiscard]] double scatter(Index j) const { return is_inexact_constant(j) ? 0 : centred(j); }
  /// Whether a column is a constant integer that no double, and so no shift, can equal.
  [[nodiscard]] bool is_inexact_constant(Index j) const {
    return is_coarse(shift_[j]) && centred(j) < 1e-13 * squares(j);
  }
  /// The product of column j minus `centre` with the second operand, whose sum is `total`.
  [[nodiscard]] double cross(Index j, Extended centre, double total) const {
    return sums_[shift_.size() + j] + ((shift_[j] - centre.high) - centre.low) * total;
  }

 private:
  [[nodiscard]] double squares(Index j) const { return sums_[2 * shift_.size() + j]; }
  [[nodiscard]] double centred(Index j) const {
    return std::max(squares(j) - sum(j) * (sum(j) / weight_), 0.0);
  }

  std::vector<double> shift_;
  Array sums_;
  double weight_;
};

}  // namespace

Profile::Profile(const Dataset& data, bool fit_intercept, ThreadPool& pool)
    : Statistics(data.features(), data.targets()),
      weights(padded(data.rows())),
      first_cross(data.features()) {
  const Index n = data.rows();
  const Index p = data.features();
  data.read_weights({0, n}, weights.data());
  rows = n;
  weight = static_cast<double>(n);
  if (data.weights() != nullptr) {
    Array positive(weights.size());
    std::ranges::transform(weights, positive.begin(), [](double w) { return w > 0 ? 1.0 : 0.0; });
    rows = static_cast<Index>(dot(positive, positive));
    weight = dot({weights.data()}, {positive.data()}, n).high;
    if (!std::isfinite(weight) || std::ranges::any_of(weights, [](double w) { return w < 0; }))
      data.refuse_bad_cells(pool);
    require_observations(rows);
    if (data.skips_zero_weight() && rows < n) row_mask = std::move(positive);
  }

  const Dataset::Sample sample = data.sample({0, n});
  const auto take_epsilon = [&](const Matrix& matrix, const ShiftedSums& sums, Index first) {
    std::vector<double> means(matrix.cols());
    for (Index j = 0; j < matrix.cols(); ++j) means[j] = sums.mean(j).high;
    std::ranges::copy(epsilon_of(matrix, means.data(), data, {0, n}), &epsilon[first]);
  };
  const auto take = [&](Index column, const ShiftedSums& sums, Index j) {
    const Extended mean = sums.mean(j);
    const double scatter = sums.scatter(j);
    const double about_zero = scatter + weight * mean.high * mean.high;
    record(column, mean, scatter, fit_intercept);
    if (!(about_zero < kLargestSquare)) {
      data.refuse_bad_cells(pool);
      data.refuse_magnitude(column, true);
    }
    if (scatter < kSmallestSquare && !sums.is_inexact_constant(j) &&
        (scatter > 0 || sums.sum(j) != 0 || sample.spreads[column] != 0)) {
      data.refuse_magnitude(column, false);
    }
  };

  Array operands(2 * weights.size());
  std::ranges::copy(weights, operands.begin());
  const Vectors vectors{operands.data(), std::ssize(weights), 2};
  const std::span<const double> medians = sample.medians;
  const ShiftedSums of_y(data.y(), medians.subspan(p), *this, vectors, pool);
  take_epsilon(data.y(), of_y, p);
  for (Index t = 0; t < data.targets(); ++t) {
    take(p + t, of_y, t);
    Array& y = responses.emplace_back(weights.size());
    data.y().read_columns({0, n}, {t, t + 1}, &centre.high[p], y.data(), 0);
    for (Index i = 0; i < n; ++i) y[i] = weights[i] > 0 ? y[i] - centre.low[p + t] : 0;
  }

  double* weighted = &operands[weights.size()];
  for (Index i = 0; i < n; ++i) weighted[i] = weights[i] * responses[0][i];
  const double weighted_sum = kernels().dot(weights.data(), responses[0].data(), n);
  const ShiftedSums of_x(data.x(), medians.first(p), *this, vectors, pool);
  take_epsilon(data.x(), of_x, 0);
  for (Index j = 0; j < p; ++j) {
    take(j, of_x, j);
    first_cross[j] = of_x.cross(j, centre[j], weighted_sum);
  }
}

void Profile::correlate(const Dataset& data, const Vectors& operands, const MutableVectors& out,
                        ThreadPool& pool) const {
  const double* mask = row_mask.empty() ? nullptr : row_mask.data();
  correlate_columns(data.x(), {centre.high.data(), operands, out, false, mask, large_mean}, pool);
  for (Index v = 0; v < operands.count; ++v) {
    finish_centring({operands.high + v * operands.stride, weights.size()},
                    out.high + v * out.stride);
  }
}

}  // namespace gramfit::detail

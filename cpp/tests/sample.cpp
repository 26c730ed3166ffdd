#include "sample.hpp"

#include <numeric>
#include <random>

namespace testing {

using namespace gramfit;

Sample::Sample(Index rows, Index cols, Storage storage) : cols_(cols), storage_(storage) {
  std::minstd_rand random(static_cast<std::uint32_t>(rows + cols));
  const auto draw = [&] { return static_cast<double>(random() % 2001) / 1000 - 1; };
  for (Index i = 0; i < rows; ++i) {
    const double common = draw();
    double y = 3 + draw();
    for (Index j = 0; j < cols; ++j) {
      if (storage == Storage::sparse && random() % cols >= 12) continue;
      const double cell = draw() + common / 2;
      columns_.push_back(j);
      values_.push_back(cell * static_cast<double>(1 + j % 3) + static_cast<double>(j % 2));
      if (j % 4 == 0) y += j % 8 == 0 ? 2 * cell : -cell;
    }
    starts_.push_back(std::ssize(values_));
    y_.push_back(y);
    weights_.push_back(static_cast<double>((i + 1) % 3));
  }
}

Data Sample::part(Index first, Index count) const {
  Data data{{}, column(&y_[first], count), column(&weights_[first], count)};
  if (storage_ == Storage::dense) {
    data.x = row_major(&values_[first * cols_], count, cols_);
  } else {
    REQUIRE(count == rows());
    data.x = SparseView{SparseView::Format::csr, count,          cols_, column(starts_),
                        column(columns_),        column(values_)};
  }
  return data;
}

Sample Sample::without(std::span<const Index> rows) const {
  Sample rest = *this;
  for (const Index row : rows) rest.weights_[row] = 0;
  return rest;
}

double Sample::residual(const Solution& model, Index row) const {
  double left = y_[row] - model.intercept;
  for (Index at = starts_[row]; at < starts_[row + 1]; ++at) {
    left -= values_[at] * model.coef.at(columns_[at]);
  }
  return left;
}

double Sample::error(const Solution& model, std::span<const Index> rows) const {
  double squares = 0;
  double weight = 0;
  for (const Index row : rows) {
    squares += weights_[row] * std::pow(residual(model, row), 2);
    weight += weights_[row];
  }
  return squares / weight;
}

double Sample::kkt_residual(const Solution& model, const Options& options) const {
  // Weighted means of each column, of its square, and of its product with the residuals.
  Values mean(cols_);
  Values square(cols_);
  Values correlation(cols_);
  double mean_residual = 0;
  double y_square = 0;
  const double weight = std::accumulate(weights_.begin(), weights_.end(), 0.0);
  for (Index i = 0; i < rows(); ++i) {
    const double fraction = weights_[i] / weight;
    const double left = residual(model, i);
    mean_residual += fraction * left;
    y_square += fraction * y_[i] * y_[i];
    for (Index at = starts_[i]; at < starts_[i + 1]; ++at) {
      mean[columns_[at]] += fraction * values_[at];
      square[columns_[at]] += fraction * values_[at] * values_[at];
      correlation[columns_[at]] += fraction * values_[at] * left;
    }
  }
  CHECK(std::isfinite(mean_residual));
  CHECK((options.fit_intercept || model.intercept == 0));

  const Penalty& penalty = options.penalty;
  const bool ridge = penalty.kind == Penalty::Kind::ridge;
  double largest = options.fit_intercept ? std::abs(mean_residual) : 0;
  for (Index j = 0; j < cols_; ++j) {
    CAPTURE(j);
    const double coef = model.coef[j];
    CHECK((coef >= 0 || !penalty.positive));
    CHECK((coef == 0 || square[j] > 0));
    if (square[j] == 0) continue;
    const double alpha = penalty.alpha * (penalty.factors.empty() ? 1 : penalty.factors[j]);
    const double variance = penalty.standardize ? square[j] - mean[j] * mean[j] : 1;
    const double l1 = alpha * penalty.l1_ratio * std::sqrt(variance);
    const double l2 = alpha * (ridge ? 1 / weight : 1 - penalty.l1_ratio) * variance;
    const double violation =
        coef != 0 ? std::abs(correlation[j] - l2 * coef - std::copysign(l1, coef))
                  : (penalty.positive ? correlation[j] : std::abs(correlation[j])) - l1;
    largest = std::max(largest, violation / std::sqrt(square[j]));
  }
  return largest / std::sqrt(y_square);
}

const std::vector<Sample>& samples() {
  constexpr auto kSparse = Sample::Storage::sparse;
  static const std::vector<Sample> all{Sample(301, 13), Sample(701, 331), Sample(61, 403),
                                       Sample(1501, 67, kSparse), Sample(601, 1103, kSparse)};
  return all;
}

}  // namespace testing

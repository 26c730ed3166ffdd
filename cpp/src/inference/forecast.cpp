// Predictions for new rows, and their variances.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "inference/level_regression.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

namespace {

/// The variances of rows' predictions under some estimates.
class RobustVariances {
 public:
  explicit RobustVariances(const EstimatesData& estimates)
      : estimates_(estimates),
        size_(estimates.dimension),
        factors_(size_ + std::ssize(estimates.unsupported), size_) {
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j < size_; ++j) {
        factors_[i][j] = estimates.middle ? (*estimates.middle)(i, j).high : i == j ? 1 : 0;
      }
    }
    for (Index i = size_; const Array& unit : estimates.unsupported) {
      std::ranges::copy(unit, factors_[i++]);
    }
  }

  /// Given the rows' coordinates, and the sums of their squares.
  [[nodiscard]] Array of(const VectorBuffer& z, const double* squares, Index count) const {
    constexpr double kLeastFraction = 1e-4;
    VectorBuffer images(factors_.count(), count);
    combine({z[0], z.stride(), size_}, padded(count), factors_, images.out());
    Array variances(count);
    Array uncancelled(count);
    for (Index l = 0; l < size_; ++l) {
      for (Index i = 0; i < count; ++i) {
        variances[i] += z[l][i] * images[l][i];
        uncancelled[i] += z[l][i] * factors_[l][l] * z[l][i];
      }
    }
    for (Index i = 0; i < count; ++i) {
      if (variances[i] < kLeastFraction * std::abs(uncancelled[i])) {
        ExtendedVector row(size_);
        for (Index l = 0; l < size_; ++l) row.high[l] = z[l][i];
        variances[i] = std::pow(estimates_.spread(std::move(row)), 2);
      }
      variances[i] *= estimates_.scale * estimates_.scale;
      for (Index u = size_; u < factors_.count(); ++u) {
        if (std::abs(images[u][i]) > kOrthogonal * std::sqrt(squares[i])) variances[i] = kNaN;
      }
    }
    return variances;
  }

 private:
  const EstimatesData& estimates_;
  Index size_;
  /// The rows of the middle matrix, and then the unsupported directions.
  VectorBuffer factors_;
};

Forecast forecast_under(const Regression& model, const MatrixView& x, const RobustVariances* robust,
                        const Execution& execution) {
  const MomentsData& sums = *model.sums;
  model.require_columns(x.cols());
  ThreadPool pool(execution);
  const auto matrix = Matrix::of(x);
  const Index k = sums.targets();
  Combinations means;
  for (Index t = 0; t < k; ++t) means.add(model.coefs[t], std::sqrt(sums.yy.high[t]), sums);
  const bool exact = model.basis.cancels() || means.cancels();
  const Regression::Tolerances tolerances = model.tolerances(matrix->epsilon());

  Forecast result{std::vector<double>(x.rows() * k), std::vector<double>(x.rows())};
  std::atomic<bool> suspect = false;
  const auto forecast_block = [&](Range rows) {
    const RowBlock block(*matrix, rows, sums, exact);
    VectorBuffer vectors(std::max({model.dimension(), model.dependences.size(), k}), block.length);
    double* variances = &result.variance[rows.begin];
    model.coordinates(block, vectors.out());
    add_squares({vectors[0], vectors.stride(), model.dimension()}, rows.size(), variances);
    const Array chosen = robust != nullptr ? robust->of(vectors, variances, rows.size()) : Array();
    model.dependences.apply(block, vectors.out());
    for (Index i = 0; i < rows.size() && model.rank() < x.cols(); ++i) {
      if (!model.is_estimable(block, vectors, i, variances[i], tolerances)) variances[i] = kNaN;
    }
    for (Index i = 0; i < std::ssize(chosen); ++i) {
      if (!std::isnan(variances[i])) variances[i] = chosen[i];
    }
    means.apply(block, vectors.out());
    if (!std::isfinite(kernels().dot(vectors[0], vectors[0], rows.size()))) suspect = true;
    for (Index t = 0; t < k; ++t) {
      for (Index i = 0; i < rows.size(); ++i) {
        result.mean[(rows.begin + i) * k + t] = (sums.target_mean(t) + vectors[t][i]).high;
      }
    }
  };
  each_block(x.rows(), x.cols(), pool, forecast_block);
  if (suspect) refuse_bad_cells(*matrix, BadValue::Argument::x, nullptr, pool);
  return result;
}

}  // namespace

Forecast detail::forecast_rows(const Regression& model, const MatrixView& x,
                               const Execution& execution) {
  return forecast_under(model, x, nullptr, execution);
}

Forecast Inference::forecast(const MatrixView& x, const Execution& execution) const {
  if (by_level_ && by_level_->reads(x)) return by_level_->forecast(x, execution);
  return forecast_rows(*regression(execution), x, execution);
}

Forecast Inference::forecast(const MatrixView& x, const Estimates& estimates,
                             const Execution& execution) const {
  const Regression& model = *regression(execution);
  require(estimates.size() == std::ssize(model.obstacles) &&
              estimates.data().dimension == model.dimension(),
          Subject{"estimates"}, "are not those of this fit");
  const RobustVariances robust(estimates.data());
  return forecast_under(model, x, &robust, execution);
}

}  // namespace gramfit

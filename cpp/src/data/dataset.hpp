// Predictors, targets and weights whose shapes agree.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/dense.hpp"
#include "gramfit/errors.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Squares must stay in this range, so that their sums do not overflow, nor low parts underflow.
inline constexpr double kLargestSquare = 1e280;
inline constexpr double kSmallestSquare = 1e-260;

/// Cells are not validated up front. A NaN or an infinity propagates into any sum over the data,
/// and only then is it searched for.
class Dataset {
 public:
  /// Throws `InvalidInput` if shapes disagree or there is nothing to fit.
  explicit Dataset(const Data& data);
  /// The same predictors and targets under other weights.
  Dataset(const Dataset& other, const DenseView& weights);
  /// The same targets and weights, with other predictors of as many rows.
  Dataset(Dataset other, std::shared_ptr<const Matrix> x) : Dataset(std::move(other)) {
    x_ = std::move(x);
  }
  /// Matrices whose shapes are known to agree. `weights` may be null.
  Dataset(std::shared_ptr<const Matrix> x, std::shared_ptr<const Matrix> y,
          std::shared_ptr<const Matrix> weights)
      : x_(std::move(x)),
        y_(std::move(y)),
        weights_(std::move(weights)),
        skip_zero_weight_(false) {}

  /// A copy of some rows, in the given order.
  [[nodiscard]] Dataset take(std::span<const Index> rows, ThreadPool& pool) const;
  /// The same predictors and weights, with one of the targets.
  [[nodiscard]] Dataset with_target(Index target) const;

  [[nodiscard]] const Matrix& x() const { return *x_; }
  [[nodiscard]] const Matrix& y() const { return *y_; }
  /// Null when every weight is one.
  [[nodiscard]] const Matrix* weights() const { return weights_.get(); }
  [[nodiscard]] bool skips_zero_weight() const { return skip_zero_weight_; }

  [[nodiscard]] Index rows() const { return x_->rows(); }
  [[nodiscard]] Index features() const { return x_->cols(); }
  [[nodiscard]] Index targets() const { return y_->cols(); }

  /// Packs the weights of these rows as one padded vector.
  void read_weights(Range rows, double* out) const;

  /// As the same methods of `Matrix`, over all the columns of [X y].
  [[nodiscard]] bool has_integers_beyond(int bits, Range rows) const {
    return x_->has_integers_beyond(bits, rows) || y_->has_integers_beyond(bits, rows);
  }
  template <class Add>
  void each_remainder(Range rows, const Add& add) const {
    x_->each_remainder(rows, {0, features()}, add);
    y_->each_remainder(rows, {0, targets()}, [&](Index i, Index t, double remainder) {
      add(i, features() + t, remainder);
    });
  }

  /// Typical values of each column of [X y], taken from a few rows of positive weight.
  struct Sample {
    std::vector<double> medians;
    /// The sample range: maximum minus minimum.
    std::vector<double> spreads;
  };
  [[nodiscard]] Sample sample(Range rows) const;

  /// Throws `BadValue` for the first cell that is not finite or weight that is negative, if any.
  void refuse_bad_cells(ThreadPool& pool) const;
  /// Throws `BadValue` for a column of [X y] whose squares are out of range.
  [[noreturn]] void refuse_magnitude(Index column, bool too_large) const;

 private:
  std::shared_ptr<const Matrix> x_;
  std::shared_ptr<const Matrix> y_;
  std::shared_ptr<const Matrix> weights_;
  bool skip_zero_weight_;
};

/// Throws `InvalidInput` if no row has positive weight.
void require_observations(Index rows);

/// Throws `BadValue` for the first cell that is not finite, if any, leaving out rows whose weight
/// in `skipped` is zero.
void refuse_bad_cells(const Matrix& matrix, BadValue::Argument argument, const Matrix* skipped,
                      ThreadPool& pool);

}  // namespace gramfit::detail

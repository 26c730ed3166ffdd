// Noisy data, and simple loops that check a model of it independently of the library.
#pragma once

#include <cstdint>
#include <gramfit/gramfit.hpp>
#include <span>
#include <vector>

#include "testing.hpp"

namespace testing {

using gramfit::Index;

/// Correlated columns of unlike scales and means, of which every fourth bears on y.
/// Rows have the weights 1, 2, 0, 1, 2, 0 and so on.
class Sample {
 public:
  enum class Storage : std::uint8_t { dense, sparse };

  /// A sparse sample has about twelve entries in a row.
  Sample(Index rows, Index cols, Storage storage = Storage::dense);

  [[nodiscard]] Index rows() const { return std::ssize(y_); }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] double weight(Index row) const { return weights_[row]; }

  [[nodiscard]] gramfit::Data data() const { return part(0, rows()); }
  /// A sparse sample gives only the whole.
  [[nodiscard]] gramfit::Data part(Index first, Index count) const;

  /// The sample with no weight on the given rows.
  [[nodiscard]] Sample without(std::span<const Index> rows) const;

  /// The weighted mean squared error on the given rows.
  [[nodiscard]] double error(const gramfit::Solution& model, std::span<const Index> rows) const;

  /// The largest violation of the documented objective's optimality conditions, over the
  /// coefficients and the intercept, for columns and y scaled to unit norm.
  [[nodiscard]] double kkt_residual(const gramfit::Solution& model,
                                    const gramfit::Options& options) const;

  friend std::ostream& operator<<(std::ostream& out, const Sample& sample) {
    return out << sample.rows() << " x " << sample.cols()
               << (sample.storage_ == Storage::sparse ? " sparse" : " dense");
  }

 private:
  [[nodiscard]] double residual(const gramfit::Solution& model, Index row) const;

  Index cols_;
  Storage storage_;
  /// In compressed rows. Where they are full, the values are the row-major matrix too.
  std::vector<Index> starts_{0};
  std::vector<Index> columns_;
  Values values_;
  Values y_;
  Values weights_;
};

/// Tall, tall with too many columns for moments to be cheap, wide, and tall and wide sparse.
const std::vector<Sample>& samples();

}  // namespace testing

// Linear combinations of the centred columns, a block of rows at a time, safe from cancellation.
#pragma once

#include <vector>

#include "data/dataset.hpp"
#include "moments/moments_data.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

/// How many rows a pass should take at a time.
inline constexpr Index kBlockRows = 256;

/// Calls `body(range)` on every block of rows, from all threads if the work is worth it.
template <class Body>
void each_block(Index rows, Index columns, ThreadPool& pool, const Body& body) {
  const Index blocks = ceil_div(16'000, columns * (columns + 32));
  pool.split(ceil_div(rows, kBlockRows), blocks, [&](Range own) {
    for (Index b = own.begin; b < own.end; ++b) body(piece(b, kBlockRows, rows));
  });
}

/// Calls `body(row)` on every row of positive weight, in order.
template <class Body>
void each_observation(const Dataset& data, const Body& body) {
  Array weights(kBlockRows);
  for (Index b = 0; b * kBlockRows < data.rows(); ++b) {
    const Range rows = piece(b, kBlockRows, data.rows());
    data.read_weights(rows, weights.data());
    for (Index i = rows.begin; i < rows.end; ++i) {
      if (weights[i - rows.begin] > 0) body(i);
    }
  }
}

/// Some rows of X, or of [X y], minus the high parts of their means. Rows of weight zero hold
/// zeros, and their value in a combination is unspecified.
struct RowBlock {
  /// With `exact`, `low` keeps the rounding error of the subtraction.
  RowBlock(const Matrix& x, Range rows, const MomentsData& sums, bool exact);
  RowBlock(const Dataset& data, Range rows, const MomentsData& sums, bool exact);

  /// Padded.
  Index length;
  Array weights;
  VectorBuffer high;
  VectorBuffer low;

 private:
  RowBlock(Index columns, Range rows, bool exact);
  void centre(const MomentsData& sums, bool exact, bool weighted);
  void add_remainder(Index row, Index column, double remainder);
};

/// Combinations of the first few columns of [X y], about their means.
class Combinations {
 public:
  /// `length` is the weighted 2-norm of the result. If that is far below the norms of its terms,
  /// the combination is computed in double-double.
  void add(ExtendedVector factors, double length, const MomentsData& sums);

  [[nodiscard]] Index size() const { return std::ssize(each_); }
  const ExtendedVector& operator[](Index i) const { return each_[i].factors; }
  /// Whether `apply` needs an exact block.
  [[nodiscard]] bool cancels() const { return cancels_; }

  /// Writes one vector for each combination.
  void apply(const RowBlock& block, const MutableVectors& out) const;

 private:
  struct Combination {
    ExtendedVector factors;
    /// What the means' low parts contribute.
    Extended offset;
    bool cancels;
  };

  /// The kernel takes this many combinations at a time.
  static constexpr Index kGroup = 4;

  std::vector<Combination> each_;
  /// The factors of each group, rounded and padded with zeros to one length.
  std::vector<VectorBuffer> groups_;
  std::vector<Index> widths_;
  bool cancels_ = false;
};

/// Writes a combination of the padded vectors for each row of `factors`.
void combine(const Vectors& vectors, Index length, const VectorBuffer& factors,
             const MutableVectors& out);

/// out[i] += the sum over vectors of vector[i]^2
void add_squares(const MutableVectors& vectors, Index length, double* out);

}  // namespace gramfit::detail

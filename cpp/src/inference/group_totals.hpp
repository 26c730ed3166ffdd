// Adding up a vector for each row by cluster, in an order that no number of threads changes.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "inference/dependence.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

/// Short rows that lie one after another, so that each takes few cache lines.
class RowTable {
 public:
  RowTable() = default;
  /// The cells are not set.
  RowTable(Index rows, Index columns);

  static constexpr Index kNarrow = 4;
  static Index width_for(Index columns) { return columns <= kNarrow ? kNarrow : padded(columns); }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index width() const { return width_; }
  [[nodiscard]] double* operator[](Index row) const { return cells_.get() + row * width_; }

  void clear(Range rows) const { std::fill((*this)[rows.begin], (*this)[rows.end], 0.0); }
  /// Transposes `length` elements of some vectors into the rows from `first`.
  void set(Index first, const Vectors& vectors, Index length) const;

 private:
  struct Release {
    std::size_t bytes;
    void operator()(double* cells) const { release_aligned(cells, bytes); }
  };

  Index rows_ = 0;
  Index width_ = 0;
  std::unique_ptr<double, Release> cells_{nullptr, Release{0}};
};

/// Adds a multiple of one row of a table to another.
class RowAdder {
 public:
  explicit RowAdder(Index width) : width_(width) {}

  void operator()(double* __restrict out, double factor, const double* __restrict row) const {
    if (width_ > RowTable::kNarrow) return kernel_(out, factor, row, width_);
    for (Index l = 0; l < RowTable::kNarrow; ++l) out[l] += factor * row[l];
  }

 private:
  Index width_;
  decltype(Kernels::add_scaled) kernel_ = kernels().add_scaled;
};

/// The most parts into which a pass divides the rows.
inline constexpr Index kMostParts = 32;
/// A part goes through its rows this many at a time.
inline constexpr Index kBatchRows = 2048;

/// How many parts these rows are worth, at a cost of `vectors` squared each. A power of two.
Index parts_for(Index rows, Index vectors);

struct GroupedPass {
  Index rows;
  /// For telling when each row is a cluster of its own.
  Index observations;
  Index vectors;
  /// Writes padded vectors for up to `kBlockRows` rows.
  std::function<void(Range, const MutableVectors&)> write;
  /// Optional. Is shown each batch of rows, in order within each part.
  std::function<void(Index part, Range, const VectorBuffer&)> inspect = nullptr;
};

/// For each way of clustering, a row of totals for each cluster.
std::vector<RowTable> add_by_group(const GroupedPass& pass, std::span<const Clusters* const> ways,
                                   ThreadPool& pool);

}  // namespace gramfit::detail

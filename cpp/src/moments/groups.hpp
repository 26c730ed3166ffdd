// The moments of groups of rows that may lie anywhere in the data, from one pass over it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// Some rows, sorted by group, and in their own order within each.
class Grouping {
 public:
  /// `groups` holds a number below `count` for each row of the data. A negative one leaves it out.
  Grouping(std::span<const std::int32_t> groups, Range rows, Index count);

  [[nodiscard]] std::span<const Index> rows() const { return rows_; }
  [[nodiscard]] std::span<const Index> rows(Index group) const {
    return rows().subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }

 private:
  std::vector<Index> starts_;
  std::vector<Index, AlignedAllocator<Index>> rows_;
};

/// Gives the moments of a range of rows, in whatever precision the caller needs.
using Accumulator = std::function<MomentsData(const Dataset&, Range)>;

/// How many scattered rows to copy together: enough to outweigh the cost of merging moments.
Index rows_per_copy(const Dataset& data);

/// Up to this many rows, `add_row` is quicker than an `Accumulator`.
inline constexpr Index kFewRows = 8;

/// Writes a row to `cells` from the place `first` on, with every digit of its integers.
void read_row(const Matrix& matrix, Index row, ExtendedVector& cells, Index first = 0);

/// Adds one row in double-double, with its weight times `factor`. Throws `BadValue`.
void add_row(MomentsData& sums, const Dataset& data, Index row, double factor, ThreadPool& pool);

/// Calls `work`, which reads copies of the data's rows, and gives a bad cell's place in the data.
template <class Work>
void locating_bad_cells(const Dataset& data, ThreadPool& pool, const Work& work) {
  try {
    work();
  } catch (const BadValue&) {
    data.refuse_bad_cells(pool);
    throw;
  }
}

/// `rows` must be in order. One that is listed twice counts twice.
MomentsData moments_of_rows(const Dataset& data, std::span<const Index> rows,
                            const Accumulator& read, ThreadPool& pool);

/// `groups` is as for `Grouping`.
std::vector<MomentsData> moments_by_group(const Dataset& data, std::span<const std::int32_t> groups,
                                          Index count, const Accumulator& read, ThreadPool& pool);

}  // namespace gramfit::detail

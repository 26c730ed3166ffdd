// The batch kernels' sums for each group, from rows in any order.
#pragma once

#include <span>
#include <vector>

#include "many/batch.hpp"

namespace gramfit::detail {

/// For a range of groups.
struct GroupSums {
  /// In doubles, for one group.
  static Index record_size(Index features);

  GroupSums(Index features, Range groups);

  [[nodiscard]] GroupRecords records() { return {cells.data(), stride, width}; }
  [[nodiscard]] double* record(Index place) { return &cells[place * stride]; }

  Range groups;
  Index width;
  Index stride;
  Array cells;
  /// Of each group's observations.
  std::vector<Index> counts;
};

/// Cuts the rows into `slabs` for the threads to share. The sums depend on that number, but not on
/// which other groups are in the range.
GroupSums sum_groups(const Dataset& data, std::span<const std::int32_t> groups, Range wanted,
                     Index slabs, ThreadPool& pool);

}  // namespace gramfit::detail

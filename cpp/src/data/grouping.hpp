// Dense numbers for the distinct ids of rows, by a direct table or by hashing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gramfit/grouping.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

using Codes = std::vector<std::int32_t, AlignedAllocator<std::int32_t>>;

/// See `number_groups`.
struct Numbering {
  Codes codes;
  std::vector<Index> first_rows;

  [[nodiscard]] Index count() const { return std::ssize(first_rows); }

  static Numbering of(const DenseView& ids, GroupOrder order, ThreadPool& pool);
  /// The pairs that occur. `second` holds codes below `second_count`.
  static Numbering of_pairs(std::span<const std::int32_t> first,
                            std::span<const std::int32_t> second, Index second_count,
                            GroupOrder order, ThreadPool& pool);
};

}  // namespace gramfit::detail

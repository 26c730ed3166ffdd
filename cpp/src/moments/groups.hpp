// The moments of groups of rows that may lie anywhere in the data, from one pass over it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// Gives the moments of a range of rows, in whatever precision the caller needs.
using Accumulator = std::function<MomentsData(const Dataset&, Range)>;

/// How many scattered rows to copy together: enough to outweigh the cost of merging moments.
Index rows_per_copy(const Dataset& data);

/// `rows` must be in order. One that is listed twice counts twice.
MomentsData moments_of_rows(const Dataset& data, std::span<const Index> rows,
                            const Accumulator& read, ThreadPool& pool);

/// `groups` holds a number below `count` for each row.
std::vector<MomentsData> moments_by_group(const Dataset& data, std::span<const std::int32_t> groups,
                                          Index count, const Accumulator& read, ThreadPool& pool);

}  // namespace gramfit::detail

// The rank of the indicators of three or more factors, which no graph's components give.
#pragma once

#include <optional>
#include <span>

#include "effects/design.hpp"

namespace gramfit::detail {

/// Given a random vector from the indicators' null space. Levels that share a value in it share one
/// in the whole null space, so they can be merged, and what is left is usually small enough to
/// factor. Empty if it is not.
std::optional<Index> rank_by_merging(const Design& design, std::span<const double> null,
                                     ThreadPool& pool);

}  // namespace gramfit::detail

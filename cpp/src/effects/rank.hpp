// The rank of some factors' indicators.
#pragma once

#include <span>
#include <vector>

#include "effects/design.hpp"

namespace gramfit::detail {

/// `null` may be empty, or else is a random vector from the indicators' null space. Levels that
/// share a value in it share one in the whole null space, so they can be merged, which usually
/// leaves little to do. Throws `InvalidInput` if too much is left.
Index indicator_rank(const Design& design, std::vector<Index> factors, std::span<const double> null,
                     ThreadPool& pool);

}  // namespace gramfit::detail

// Making moments that were summed in double exact along a few directions.
//
// Rounding the sums matters only where columns nearly cancel: along the weak directions of X, and
// along each target's residuals. Reading the rows again for k such directions costs O(n p k), where
// repeating the whole pass in double-double costs O(n p^2).
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "moments/moments_data.hpp"
#include "moments/relation.hpp"

namespace gramfit::detail {

/// How many directions, counting one for each target, cost less than a pass in double-double.
Index affordable_directions(const Dataset& data);

/// `directions` are combinations of the features, and `coefs` are roughly each target's. The rows
/// are not read for `relations`, which must be known to hold in all. Those that are read must hold
/// no integer that a double would round.
void correct_moments(const Dataset& data, Range rows, std::span<const Relation> relations,
                     std::span<const Array> directions, std::span<const Array> coefs,
                     MomentsData& sums, ThreadPool& pool);

}  // namespace gramfit::detail

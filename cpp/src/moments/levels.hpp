// The moments of data that has categories of many levels.
#pragma once

#include <optional>

#include "moments/accumulate.hpp"

namespace gramfit::detail {

/// As `accumulate`, but a row costs the same however many levels there are: an indicator's products
/// are just sums over its level's rows. Empty if no block of indicators is wide enough to gain.
std::optional<MomentsData> accumulate_by_level(const Dataset& data, Range rows, Precision precision,
                                               ThreadPool& pool);

}  // namespace gramfit::detail

// Numbering the distinct ids of rows: clusters, periods, levels and keys.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

/// How groups are numbered. `any` may be quicker, and is still the same on every run.
enum class GroupOrder : std::uint8_t { sorted, any };

/// Writes a number from zero to `codes` for each row, the same for rows that agree in every key,
/// and -1 where a key is NaN or a gap. Each key is one column of any numbers, and the first sorts
/// first. Returns the first row of each group.
std::vector<Index> number_groups(std::span<const DenseView> keys, std::span<std::int32_t> codes,
                                 GroupOrder order = GroupOrder::sorted,
                                 const Execution& execution = {});

}  // namespace gramfit

// Finding rows with gaps.
#pragma once

#include <cstdint>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

/// For each row, 1 if none of its cells is NaN and otherwise 0. To fit without the other rows,
/// give this as the weights and set `Data::skip_zero_weight`.
std::vector<std::uint8_t> complete_rows(const MatrixView& x, const Execution& execution = {});

}  // namespace gramfit

// Leaving columns of zeros out of the pass. Products of one category's indicators make many.
#pragma once

#include <optional>

#include "data/dataset.hpp"
#include "gramfit/plan.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// As `accumulate`. Empty unless the sample suggests many such columns, and the rows bear it out.
std::optional<MomentsData> accumulate_without_zero_columns(const Dataset& data, Range rows,
                                                           const Dataset::Sample& sample,
                                                           Precision precision, ThreadPool& pool);

}  // namespace gramfit::detail

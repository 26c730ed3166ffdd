// What a few rows of tall data foretell about its moments.
#pragma once

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"

namespace gramfit::detail {

/// Whether the moments would have to be taken again in double-double. It is a guess, which never
/// changes an answer's accuracy, and is false where the rows are too few for it to be cheap beside
/// them. `floor` and `most` are as in `DoubleFactor::weak_directions`.
bool pilot_needs_extended(const Dataset& data, Range rows, const Options& options, double floor,
                          Index most, ThreadPool& pool);

}  // namespace gramfit::detail

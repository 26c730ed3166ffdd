// Dense blocks that are nearly all indicators, as the sparse matrix that they stand for.
#pragma once

#include "data/dataset.hpp"

namespace gramfit::detail {

/// The same data with a sparse copy of X, if X is wide and its indicators make most cells zero.
Dataset with_indicators_compressed(const Dataset& data);

}  // namespace gramfit::detail

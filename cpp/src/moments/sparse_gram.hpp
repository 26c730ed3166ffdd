// The products of very sparse columns, added up row by row over the stored entries alone.
#pragma once

#include <span>

#include "data/dataset.hpp"
#include "linalg/gram.hpp"

namespace gramfit::detail {

/// Whether the data is sparse enough for this to beat the dense kernel.
bool suits_sparse_gram(const Dataset& data);

/// The weighted cross-products of [1, X - shift, y - shift], in double-double. A column with a
/// non-zero shift costs as much as a dense one.
Gram sparse_gram(const Dataset& data, Range rows, std::span<const double> shift, ThreadPool& pool);

}  // namespace gramfit::detail

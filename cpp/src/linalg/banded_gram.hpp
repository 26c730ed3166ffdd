// The products of many vectors, in double. Threads divide the triangle between them, not the
// elements, so that none needs sums of its own, which would cost as much to clear and merge as to
// form.
#pragma once

#include "linalg/gram.hpp"

namespace gramfit::detail {

/// It depends on the shape alone.
bool suits_bands(const VectorSource& source);

/// Adds to `total`.
void add_by_bands(const VectorSource& source, Gram& total, ThreadPool& pool);

}  // namespace gramfit::detail

// Products of the whole matrix with vectors, shared out over threads along the way it is stored.
#pragma once

#include <functional>

#include "data/matrix.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Cuts [0, total) into a few parts, and adds up what `body(part, sums)` adds to `length` zeros.
/// The `cells` read in all decide how many parts are worth their own sums.
Array sum_over_parts(Index total, Index cells, Index length, ThreadPool& pool,
                     const std::function<void(Range, double*)>& body);

/// Sets `job.out` to what `Matrix::correlate` would add to it, for every row and column.
void correlate_columns(const Matrix& matrix, const Matrix::Correlation& job, ThreadPool& pool);

}  // namespace gramfit::detail

// Products of the whole matrix with vectors, split over threads in its storage order.
#pragma once

#include <functional>

#include "data/matrix.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// A parallel reduction over parts of [0, total): `body(part, sums)` adds to `length` zeros, and
/// the results are summed in order. `cells`, the total work, decides the number of parts.
Array sum_over_parts(Index total, Index cells, Index length, ThreadPool& pool,
                     const std::function<void(Range, double*)>& body);

/// Sets `job.out` to what `Matrix::correlate` would add to it, for every row and column.
void correlate_columns(const Matrix& matrix, const Matrix::Correlation& job, ThreadPool& pool);

}  // namespace gramfit::detail

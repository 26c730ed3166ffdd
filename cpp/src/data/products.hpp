// Products of the whole matrix with vectors, split over threads in its storage order.
#pragma once

#include <functional>

#include "data/sparse.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Into how many parts, a power of two, to cut work on so many cells if each has `length` sums.
Index parts_of_sum(Index cells, Index length);

/// A parallel reduction over parts of [0, total): `body(part, sums)` adds to `length` zeros, and
/// the results are summed in order. `cells`, the total work, decides the number of parts.
Array sum_over_parts(Index total, Index cells, Index length, ThreadPool& pool,
                     const std::function<void(Range, double*)>& body);

/// Arithmetic on vectors of `length`, in parallel if they are long, by blocks of at most
/// `kVectorBlock` that stay in the cache. Gives the sum of what `body` returns.
inline constexpr Index kVectorBlock = 1024;
Double2 sum_over_blocks(Index length, ThreadPool& pool, const std::function<Double2(Range)>& body);

/// Sets `job.out` to what `Matrix::correlate` would add to it, for every row and column.
void correlate_columns(const Matrix& matrix, const Matrix::Correlation& job, ThreadPool& pool);

}  // namespace gramfit::detail

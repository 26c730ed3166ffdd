// Batch gradient descent, with a proximal step for a lasso penalty.
#pragma once

#include <span>

#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// The textbook rule, in the data's units. Throws `Divergence` once a step raises the cost.
Solution textbook_descent(const Problem& problem, Index target, const Options& options, double rate,
                          ThreadPool& pool);

/// FISTA with backtracking and adaptive restart, on centred columns of unit norm. `collinear` is as
/// for `conjugate_gradient`.
Solution accelerated_descent(const Problem& problem, Index target, const Options& options,
                             std::span<const Index> collinear, ThreadPool& pool);

}  // namespace gramfit::detail

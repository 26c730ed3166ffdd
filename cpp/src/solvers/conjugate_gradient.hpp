// Least squares and ridge by preconditioned conjugate gradients, and the search for dependent
// columns where there is no factorisation to show them.
#pragma once

#include <span>

#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Steps in the `collinear` columns share one scale, which makes the solution that of least norm.
Solution conjugate_gradient(const Problem& problem, Index target, const Options& options,
                            std::span<const Index> collinear, ThreadPool& pool);

/// Finds the collinear columns by iterating, unless the problem itself knows them.
LinearDependence find_dependence(const Problem& problem, const Options& options, ThreadPool& pool);

}  // namespace gramfit::detail

// Running the iterative solvers on every target of a problem.
#pragma once

#include <span>

#include "gramfit/fit.hpp"
#include "problem/problem.hpp"
#include "support/attempt.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Gives up if coordinate descent would need more than `max_columns` at once.
Attempt<Fit> descend_by_coordinates(const CoordinateProblem& problem, const Options& options,
                                    Index max_columns, ThreadPool& pool);

/// Gradient descent or conjugate gradients. Unless `is_last`, it gives up wherever a direct solve
/// might tell columns apart that iterating cannot. Its error is what nearly dependent columns
/// may hide, except among those that the caller will have `refined`.
Attempt<Fit> descend_by_gradients(const Problem& problem, Solver solver, const Options& options,
                                  bool is_last, ThreadPool& pool,
                                  std::span<const Index> refined = {});

}  // namespace gramfit::detail

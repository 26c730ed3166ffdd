// What the data leaves undetermined in non-negative least squares.
#pragma once

#include "gramfit/fit.hpp"
#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Sets the fit's collinear columns and its domain. A column that the constraint holds at zero is
/// zero in every solution, so only dependences among the others count.
void find_free_dependence(Fit& fit, const CoordinateProblem& problem, ThreadPool& pool);

}  // namespace gramfit::detail

// What the data leaves undetermined in least squares with bounds.
#pragma once

#include "gramfit/fit.hpp"
#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Sets the fit's collinear columns and its domain. A column that a bound holds firmly is
/// on it in every solution, so only dependences among the others count.
void find_free_dependence(Fit& fit, const CoordinateProblem& problem, const Penalty& penalty,
                          ThreadPool& pool);

}  // namespace gramfit::detail

// Checking an iterative fit where it is weakest: in numeric columns that are nearly dependent, such
// as start and end times, or powers of a year.
#pragma once

#include "gramfit/fit.hpp"
#include "problem/column_problem.hpp"

namespace gramfit::detail {

/// For least squares or ridge. Takes one Newton step in double-double in such columns alone, and
/// returns the error that the step reveals. A step that leaves the fitted values as they are also
/// leaves the other coefficients optimal.
double refine_numeric_block(const ColumnProblem& problem, const Options& options, Fit& fit,
                            ThreadPool& pool);

}  // namespace gramfit::detail

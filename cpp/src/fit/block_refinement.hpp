// Checking an iterative fit where it is weakest: in numeric columns that are nearly dependent, such
// as start and end times, or powers of a year.
#pragma once

#include <span>
#include <vector>

#include "gramfit/fit.hpp"
#include "problem/column_problem.hpp"

namespace gramfit::detail {

/// The suspects that are not indicators, or if those are many, the dense ones.
std::vector<Index> numeric_block(const Statistics& statistics, std::span<const Index> suspects);
/// The block for a ridge, which holds only columns that it penalises weakly.
std::vector<Index> ridge_block(const Statistics& statistics, const Penalty& penalty);

/// For least squares or ridge. Takes one Newton step in double-double in the block alone, and
/// returns the error that the step reveals. A step that leaves the fitted values as they are also
/// leaves the other coefficients optimal.
double refine_numeric_block(const ColumnProblem& problem, const Options& options,
                            std::span<const Index> block, Fit& fit, ThreadPool& pool);

}  // namespace gramfit::detail

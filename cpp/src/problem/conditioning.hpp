// How nearly dependent a few of a problem's columns are, from their Gram matrix in double.
#pragma once

#include <optional>
#include <span>

#include "problem/subproblem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Bounds on a scaled, squared pivot, which for a dependent column is only rounding error.
inline constexpr double kDependentPivot = 1e-8;
inline constexpr double kIndependentPivot = 1e-6;

/// A working set of these columns, which must be sorted.
Subproblem subproblem_of(const CoordinateProblem& problem, const Penalty& penalty,
                         std::span<const Index> columns);

/// The relative error that rounding can cause in the coefficients at these positions: epsilon over
/// the least eigenvalue of their Hessian, scaled to a unit diagonal.
double conditioning_error(const Subproblem& subproblem, WorkingSet::Positions positions,
                          ThreadPool& pool);

/// Of all the set's columns, whose rank cannot exceed `most`. Empty if one is neither clearly
/// dependent nor clearly independent.
std::optional<Index> numerical_rank(const Subproblem& subproblem, Index most, ThreadPool& pool);

}  // namespace gramfit::detail

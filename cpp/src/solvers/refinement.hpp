// Finishing coordinate descent in double-double, where double cannot locate the minimum.
#pragma once

#include <span>

#include "penalty/groups.hpp"
#include "penalty/kkt.hpp"
#include "problem/subproblem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Moves `coef` to the minimum by an active-set method, and returns the KKT error that is left.
/// The subproblem gives the Hessian in double, for as long as that makes good progress.
double refine(const CoordinateProblem& problem, Index target, std::span<const Term> terms,
              std::span<const Group> groups, const Regularizer& regularizer,
              const Subproblem& subproblem, double tol, Array& coef, ThreadPool& pool);

}  // namespace gramfit::detail

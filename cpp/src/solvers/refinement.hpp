// Finishing coordinate descent in double-double, where double cannot locate the minimum.
#pragma once

#include <span>

#include "penalty/groups.hpp"
#include "penalty/kkt.hpp"
#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Moves `coef` to the minimum by an active-set method, and returns the KKT error that is left.
double refine(const CoordinateProblem& problem, Index target, std::span<const Term> terms,
              std::span<const Group> groups, const Regularizer& regularizer, double tol,
              Array& coef, ThreadPool& pool);

}  // namespace gramfit::detail

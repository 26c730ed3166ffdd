// Minimising within a working set, by whichever move is cheapest.
#pragma once

#include <vector>

#include "problem/subproblem.hpp"
#include "solvers/active_set.hpp"

namespace gramfit::detail {

/// Sweeps find the support. A Cholesky solve on it ends on the exact minimum, and is used as soon
/// as it costs no more than iterating has. Until then, anderson hastens slow sweeps.
class InnerSolver {
 public:
  InnerSolver(Subproblem& subproblem, ThreadPool& pool)
      : subproblem_(subproblem), pool_(pool), active_set_(subproblem, pool) {}

  /// Counts each move in `iterations`, and gives the error left, with the state fresh.
  double solve(double tol, Index max_iter, Index& iterations);

 private:
  /// Lists the coordinates to sweep, and gives the greatest error.
  double survey();
  void iterate(double tol, Index max_iter, Index& iterations);

  Subproblem& subproblem_;
  ThreadPool& pool_;
  ActiveSetSolver active_set_;
  std::vector<Index> active_;
  /// In nanoseconds: what iterating has earned towards the next Cholesky solve.
  double credit_ = 0;
};

}  // namespace gramfit::detail

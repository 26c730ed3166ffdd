// Minimising within a working set, by whichever method is cheapest.
#pragma once

#include <vector>

#include "problem/subproblem.hpp"
#include "solvers/active_set.hpp"
#include "solvers/block_descent.hpp"

namespace gramfit::detail {

/// Sweeps of coordinate descent find the support, with Anderson acceleration if they are slow. An
/// active-set solve gives the exact minimum, and runs once the sweeps have cost as much as it
/// would.
class InnerSolver {
 public:
  InnerSolver(Subproblem& subproblem, ThreadPool& pool)
      : subproblem_(subproblem), pool_(pool), active_set_(subproblem, pool), blocks_(subproblem) {}

  /// Counts each sweep or solve in `iterations`. Returns the KKT error, with the state up to date.
  double solve(double tol, Index max_iter, Index& iterations);

 private:
  /// Lists the coordinates to sweep, and gives the greatest error.
  double select_active();
  void iterate(double tol, Index max_iter, Index& iterations);

  Subproblem& subproblem_;
  ThreadPool& pool_;
  ActiveSetSolver active_set_;
  BlockDescent blocks_;
  /// The first `alone_` coordinates are in no group, and the rest are those of `active_groups_`.
  std::vector<Index> active_;
  Index alone_ = 0;
  std::vector<const Group*> active_groups_;
  /// In nanoseconds: the time spent in sweeps since the last active-set solve.
  double credit_ = 0;
};

}  // namespace gramfit::detail

// Minimising within a working set, by whichever method is cheapest.
#pragma once

#include <vector>

#include "problem/subproblem.hpp"
#include "solvers/active_set.hpp"
#include "solvers/block_descent.hpp"
#include "solvers/dual_newton.hpp"

namespace gramfit::detail {

/// Sweeps of coordinate descent find the support, with Anderson acceleration if they are slow. An
/// active-set solve, or one in the dual if that is cheaper, gives the exact minimum. It runs once
/// the sweeps have cost as much as it would.
class InnerSolver {
 public:
  InnerSolver(Subproblem& subproblem, ThreadPool& pool)
      : subproblem_(subproblem),
        pool_(pool),
        active_set_(subproblem, pool),
        dual_(subproblem, pool),
        blocks_(subproblem) {}

  /// Counts each sweep or solve in `iterations`. Returns the KKT error, with the state up to date.
  double solve(double tol, Index max_iter, Index& iterations);

 private:
  /// Lists the coordinates to sweep, and gives the greatest error.
  double select_active();
  /// What an active-set solve would cost besides, going by the support's change since the last
  /// call.
  double cost_of_drops();
  [[nodiscard]] double cost_in_dual() const;
  /// Returns whether it succeeded.
  bool solve_dual(Index& iterations);
  void iterate(double tol, Index max_iter, Index& iterations);

  Subproblem& subproblem_;
  ThreadPool& pool_;
  ActiveSetSolver active_set_;
  DualNewton dual_;
  BlockDescent blocks_;
  /// The first `alone_` coordinates are in no group, and the rest are those of `active_groups_`.
  std::vector<Index> active_;
  Index alone_ = 0;
  std::vector<Index> inactive_;
  std::vector<char> in_support_;
  std::vector<const Group*> active_groups_;
  /// In nanoseconds: the time spent in sweeps since the last active-set solve.
  double credit_ = 0;
  /// Whether the last solve was in the dual. The next then starts there, with no sweep.
  bool in_dual_ = false;
  /// How many more times the dual may be tried at this alpha, before rounding is taken to defeat
  /// it.
  int dual_tries_ = 0;
};

}  // namespace gramfit::detail

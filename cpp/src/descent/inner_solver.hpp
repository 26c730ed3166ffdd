// Minimising within a working set, by whichever move is cheapest.
#pragma once

#include <vector>

#include "descent/subproblem.hpp"
#include "descent/support_solver.hpp"

namespace gramfit::detail {

/// Sweeps find the support. A Cholesky solve on it ends on the exact minimum, and is used as soon
/// as it costs no more than iterating has. Until then, extrapolation hastens slow sweeps.
class InnerSolver {
 public:
  InnerSolver(Subproblem& problem, Team& team)
      : problem_(problem), team_(team), support_solver_(problem, team) {}

  /// Counts each move in `iterations`, and gives the error left, with the state fresh.
  double solve(double tol, Index max_iter, Index& iterations);

 private:
  /// Lists the coordinates to sweep, and gives the greatest error.
  double survey();
  void iterate(double tol, Index max_iter, Index& iterations);

  Subproblem& problem_;
  Team& team_;
  SupportSolver support_solver_;
  std::vector<Index> active_;
  /// In nanoseconds: what iterating has earned towards the next Cholesky solve.
  double credit_ = 0;
};

}  // namespace gramfit::detail

// Anderson acceleration: extrapolating from the last few sweeps of coordinate descent.
#pragma once

#include <deque>

#include "problem/subproblem.hpp"

namespace gramfit::detail {

class Anderson {
 public:
  Anderson(Subproblem& subproblem, WorkingSet::Positions active);

  /// Call after each sweep. Moves to the affine combination of recent iterates that minimises the
  /// norm of their combined steps, unless that would raise the objective.
  void step();

 private:
  /// The result of a sweep, or the difference between two results.
  struct Iterate {
    /// Over the active coordinates: the scaled step, and the new coefficients.
    Array step;
    Array coef;
    Array state;
  };

  void record();
  void find_idle();
  /// The weight of each difference, by least squares.
  [[nodiscard]] Array mixing_weights() const;

  Subproblem& subproblem_;
  WorkingSet::Positions active_;
  Array scales_;
  /// Where the present sweep began.
  Array start_;
  Iterate latest_;
  /// The newest comes first.
  std::deque<Iterate> differences_;
  Array direction_;
  Array image_;
  Array ends_;
  /// Over the working set: which coefficients are in a group at zero.
  std::vector<bool> idle_;
};

}  // namespace gramfit::detail

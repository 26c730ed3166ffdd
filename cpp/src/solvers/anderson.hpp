// Anderson's method: the last few sweeps show where the iteration is heading.
#pragma once

#include <deque>

#include "problem/subproblem.hpp"

namespace gramfit::detail {

class Anderson {
 public:
  Anderson(Subproblem& subproblem, WorkingSet::Positions active);

  /// Follows each sweep. Moves to the mixing_weights of recent points whose own sweep should be
  /// shortest, unless that would raise the objective.
  void step();

 private:
  /// What a sweep left, or the difference between two of those.
  struct Outcome {
    /// Over the active coordinates: how far it moved them, scaled, and where to.
    Array step;
    Array coef;
    Array state;
  };

  void record();
  /// The fraction of each difference.
  [[nodiscard]] Array mixing_weights() const;

  Subproblem& subproblem_;
  WorkingSet::Positions active_;
  Array scales_;
  /// Where the present sweep began.
  Array start_;
  Outcome latest_;
  /// The newest comes first.
  std::deque<Outcome> differences_;
  Array direction_;
  Array image_;
};

}  // namespace gramfit::detail

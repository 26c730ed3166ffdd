// Anderson's method: the last few sweeps show where the iteration is heading.
#pragma once

#include <deque>

#include "descent/subproblem.hpp"

namespace gramfit::detail {

class Extrapolation {
 public:
  Extrapolation(Subproblem& problem, WorkingSet::Positions active);

  /// Follows each sweep. Moves to the blend of recent points whose own sweep should be shortest,
  /// unless that would raise the objective.
  void leap();

 private:
  /// What a sweep left, or the difference between two of those.
  struct Outcome {
    /// Over the active coordinates: how far it moved them, scaled, and where to.
    Array step;
    Array coef;
    Array state;
  };

  void record();
  /// The share of each difference.
  [[nodiscard]] Array blend() const;

  Subproblem& problem_;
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

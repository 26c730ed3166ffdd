// The objective restricted to a working set, and the iterations that minimise it.
#pragma once

#include <vector>

#include "descent/optimality.hpp"
#include "descent/view.hpp"
#include "support/team.hpp"

namespace gramfit::detail {

/// A point in the working set. Each vector but `position` and `state` runs over the set.
struct Subproblem {
  Subproblem(const CoordinateView& view, Index target, const Optimality& optimality)
      : set(view.working_set(target)),
        optimality(optimality),
        position(view.statistics().features(), -1) {}

  /// Takes other columns, with coefficients of zero.
  void choose(std::vector<Index> chosen, std::span<const Term> all_terms);
  /// Computes the state afresh from the coefficients.
  void refresh();
  [[nodiscard]] double pull(Index a) const {
    return optimality.pull(terms[a], coef[a], set->correlation(a, state));
  }

  /// Coordinate descent: minimises over each coordinate in turn. Gives the greatest error met.
  double sweep(WorkingSet::Positions active);

  std::unique_ptr<WorkingSet> set;
  Optimality optimality;
  std::vector<Index> columns;
  /// For each column of the data: its place in the set, or -1.
  std::vector<Index> position;
  std::vector<Term> terms;
  Array coef;
  Array state;
};

/// Conjugate directions, in which a coefficient that reaches zero stops there. They need about the
/// square root of the number of sweeps, and no p x p matrix.
class ConjugateSteps {
 public:
  ConjugateSteps(Subproblem& problem, WorkingSet::Positions active);

  /// Finds the next direction, and gives the greatest error at the present point.
  double aim();
  /// Steps along it. False, with the last step undone, if that one raised the objective.
  bool advance();

 private:
  Subproblem& problem_;
  WorkingSet::Positions active_;
  /// Over the active coordinates.
  Array earlier_coef_;
  Array correlation_;
  Array pull_;
  Array gradient_step_;
  Array direction_;
  /// What the gradient step and the direction do to the state.
  Array gradient_image_;
  Array image_;
  double last_change_ = 0;
  double descent_ = 0;
  double memory_ = 0;
};

}  // namespace gramfit::detail

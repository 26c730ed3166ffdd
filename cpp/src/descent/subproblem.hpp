// The objective restricted to a working set, and a sweep of coordinate descent over it.
#pragma once

#include <vector>

#include "descent/optimality.hpp"
#include "descent/view.hpp"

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

}  // namespace gramfit::detail

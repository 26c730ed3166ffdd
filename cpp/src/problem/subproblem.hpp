// The objective restricted to a working set, and a sweep of coordinate descent over it.
#pragma once

#include <algorithm>
#include <vector>

#include "penalty/groups.hpp"
#include "penalty/kkt.hpp"
#include "problem/problem.hpp"

namespace gramfit::detail {

/// A point in the working set. Each vector but `position` and `state` runs over the set.
struct Subproblem {
  Subproblem(const CoordinateProblem& problem, Index target, const KktCheck& kkt)
      : set(problem.working_set(target)), kkt(kkt), position(problem.statistics().features(), -1) {}

  /// Takes other columns, with coefficients of zero. They must hold all of a group, or none of it.
  void choose(std::vector<Index> chosen, std::span<const Term> all_terms,
              std::span<const Group> all_groups = {});
  /// Computes the state afresh from the coefficients.
  void refresh();
  /// The change in the groups' part of the penalty.
  [[nodiscard]] double change_in_groups(const Array& from, const Array& to) const;
  /// Without any group's part.
  [[nodiscard]] double kkt_residual(Index a) const {
    return kkt.kkt_residual(terms[a], coef[a], set->correlation(a, state));
  }

  /// Coordinate descent: minimises over each coordinate in turn. Returns the largest KKT error.
  template <class Set>
  double sweep(const Set& own, WorkingSet::Positions active) {
    const KktCheck kkt = this->kkt;  // a copy, which stores to `coef` cannot alias
    double worst = 0;
    for (const Index a : active) {
      const Term term = terms[a];
      const double before = coef[a];
      const double inverse = 1 / kkt.curvature(term);
      const double correlation = own.correlation(a, state);
      const double after = kkt.minimiser(term, before, correlation, inverse);
      coef[a] = after;
      if (after != before) own.move(a, after - before, state);
      worst = std::max(worst, kkt.error(term, kkt.kkt_residual(term, before, correlation)));
    }
    return worst;
  }

  std::unique_ptr<WorkingSet> set;
  KktCheck kkt;
  std::vector<Index> columns;
  /// For each column of the data: its place in the set, or -1.
  std::vector<Index> position;
  /// The penalty is the sum of these two. The groups' members are positions, with no L1 part.
  std::vector<Term> terms;
  std::vector<Group> groups;
  Array coef;
  Array state;
};

}  // namespace gramfit::detail

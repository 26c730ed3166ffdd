#include "descent/subproblem.hpp"

#include <algorithm>
#include <utility>

namespace gramfit::detail {

void Subproblem::choose(std::vector<Index> chosen, std::span<const Term> all_terms) {
  for (const Index j : columns) position[j] = -1;
  set->choose(chosen);
  columns = std::move(chosen);
  terms.clear();
  for (const Index j : columns) {
    position[j] = std::ssize(terms);
    terms.push_back(all_terms[j]);
  }
  coef.assign(columns.size(), 0);
}

void Subproblem::refresh() {
  state = set->origin();
  for (Index a = 0; a < std::ssize(coef); ++a) {
    if (coef[a] != 0) set->move(a, coef[a], state);
  }
  optimality.calibrate(terms, coef);
}

double Subproblem::sweep(WorkingSet::Positions active) {
  const Optimality judge = optimality;
  double worst = 0;
  for (const Index a : active) {
    const Term& term = terms[a];
    const double before = coef[a];
    const double inverse = 1 / judge.curvature(term);
    const double correlation = set->correlation(a, state);
    coef[a] = judge.shrink(correlation + term.squares * before, judge.l1(term)) * inverse;
    if (coef[a] != before) set->move(a, coef[a] - before, state);
    worst = std::max(worst, judge.error(term, judge.pull(term, before, correlation)));
  }
  return worst;
}

}  // namespace gramfit::detail

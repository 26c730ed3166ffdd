#include "problem/subproblem.hpp"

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
  kkt.calibrate(terms, coef);
}

}  // namespace gramfit::detail

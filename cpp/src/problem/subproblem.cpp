#include "problem/subproblem.hpp"

#include <utility>

namespace gramfit::detail {

void Subproblem::choose(std::vector<Index> chosen, std::span<const Term> all_terms,
                        std::span<const Group> all_groups) {
  for (const Index j : columns) position[j] = -1;
  set->choose(chosen);
  columns = std::move(chosen);
  terms.clear();
  for (const Index j : columns) {
    position[j] = std::ssize(terms);
    terms.push_back(all_terms[j]);
  }
  groups.clear();
  for (const Group& group : all_groups) {
    if (position[group.members.front()] < 0) continue;
    for (Index& member : groups.emplace_back(group).members) member = position[member];
  }
  separate(groups, terms);
  coef.assign(columns.size(), 0);
}

double Subproblem::change_in_groups(const Array& from, const Array& to) const {
  double sum = 0;
  for (const Group& group : groups) sum += group.change(from, to);
  return kkt.l1(kUnitTerm) * sum;
}

void Subproblem::refresh() {
  state = set->origin();
  for (Index a = 0; a < std::ssize(coef); ++a) {
    if (coef[a] != 0) set->move(a, coef[a], state);
  }
  kkt.calibrate(terms, coef);
}

}  // namespace gramfit::detail

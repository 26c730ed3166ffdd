#include "solvers/block_descent.hpp"

#include <algorithm>

#include "linalg/lanczos.hpp"

namespace gramfit::detail {

double BlockDescent::error(const Group& group) {
  const KktCheck& kkt = subproblem_.kkt;
  const Array& coef = subproblem_.coef;
  correlation_.resize(coef.size());
  scratch_.resize(coef.size());
  for (const Index a : group.members) {
    correlation_[a] = subproblem_.set->correlation(a, subproblem_.state);
  }
  group.subgradient(kkt, subproblem_.terms, coef, correlation_, scratch_);
  double worst = 0;
  for (Index i = 0; const Index a : group.members) {
    Term term = subproblem_.terms[a];
    const double residual = kkt.kkt_residual(term, coef[a], correlation_[a] - scratch_[a]);
    term.l1 = group.weights[i++];
    worst = std::max(worst, kkt.error(term, residual));
  }
  return worst;
}

double BlockDescent::inflation(const Group& group) {
  inflations_.resize(subproblem_.position.size());
  double& known = inflations_[subproblem_.columns[group.members.front()]];
  if (known > 0) return known;
  const WorkingSet& set = *subproblem_.set;
  const std::vector<Term>& terms = subproblem_.terms;
  Array image;
  const double largest = largest_eigenvalue(group.size(), [&](Array vector) {
    image.assign(subproblem_.state.size(), 0);
    for (Index i = 0; const Index a : group.members)
      set.move(a, -vector[i++] / terms[a].norm, image);
    for (Index i = 0; const Index a : group.members)
      vector[i++] = set.correlation(a, image) / terms[a].norm;
    return vector;
  });
  return known = std::max(largest, 1.0);
}

double BlockDescent::sweep(std::span<const Group* const> groups) {
  Array& coef = subproblem_.coef;
  double worst = 0;
  for (const Group* group : groups) {
    const double before = error(*group);
    if (before == 0) continue;
    worst = std::max(worst, before);
    for (const Index a : group->members) scratch_[a] = coef[a];
    group->prox(subproblem_.kkt, subproblem_.terms, inflation(*group), correlation_, coef);
    for (const Index a : group->members) {
      if (coef[a] != scratch_[a])
        subproblem_.set->move(a, coef[a] - scratch_[a], subproblem_.state);
    }
  }
  return worst;
}

}  // namespace gramfit::detail

#include "solvers/block_descent.hpp"

#include <algorithm>
#include <utility>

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

void BlockDescent::record_progress(double error) {
  if (++sweeps_ % kRun != 2) return;
  if (sweeps_ > kRun && error_before_run_ > 0) {
    const bool shuffled = shuffles();
    progress_[shuffled ? 1 : 0] = std::min(error / error_before_run_, 1.0);
    if (shuffled || progress_[1] > kSlowRun)
      progress_[shuffled ? 0 : 1] *= 0.98;  // to try it again
  }
  error_before_run_ = error;
}

double BlockDescent::sweep(std::span<const Group*> groups) {
  // Unlike std::shuffle, this gives the same order with every standard library.
  for (std::size_t i = 1; shuffles() && i < groups.size(); ++i)
    std::swap(groups[i], groups[random_() % (i + 1)]);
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
  record_progress(worst);
  return worst;
}

}  // namespace gramfit::detail

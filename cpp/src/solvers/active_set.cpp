#include "solvers/active_set.hpp"

#include <algorithm>
#include <limits>

#include "solvers/active_set_step.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

constexpr int kMaxRefinements = 3;

}  // namespace

bool ActiveSetSolver::in_support(Index column) const {
  const Index a = subproblem_.position[column];
  return a >= 0 && subproblem_.coef[a] != 0;
}

double ActiveSetSolver::ridge(Index position) const {
  const Term& term = subproblem_.terms[position];
  return subproblem_.kkt.l2(term) + damping_ * subproblem_.kkt.curvature(term);
}

ActiveSetSolver::Costs ActiveSetSolver::costs() const {
  const auto size =
      static_cast<double>(std::ssize(subproblem_.coef) - std::ranges::count(subproblem_.coef, 0.0));
  const auto staying =
      static_cast<double>(std::ranges::count_if(members_, [&](Index j) { return in_support(j); }));
  const double entering = size - staying;
  const double leaving = static_cast<double>(members_.size()) - staying;
  const double product = subproblem_.set->costs().product;
  const double solve = tuning::triangular_solves_time(size);
  constexpr double kNever = std::numeric_limits<double>::infinity();
  if (!fits_in_memory(4 * size * size)) return {kNever, kNever};
  const bool current = strength_ == subproblem_.kkt.l2(kUnitTerm);
  return {current ? (2 + entering + 2 * leaving) * solve + entering * size * product : kNever,
          2 * solve + size * size * (2 + product / 2) + tuning::cholesky_time(size)};
}

double ActiveSetSolver::cost() const {
  const Costs each = costs();
  return std::min(each.update, each.rebuild);
}

std::vector<Index> ActiveSetSolver::positions() const {
  std::vector<Index> list;
  std::vector<bool> listed(subproblem_.coef.size());
  for (const Index column : members_) {
    list.push_back(subproblem_.position[column]);
    listed[list.back()] = true;
  }
  for (Index a = 0; a < std::ssize(listed); ++a) {
    if (subproblem_.coef[a] != 0 && !listed[a]) list.push_back(a);
  }
  // The largest terms are the least likely to leave, so they go first: the factor's last columns
  // are the cheapest to remove.
  std::ranges::stable_sort(list.begin() + std::ssize(members_), list.end(), {}, [&](Index a) {
    return -std::abs(subproblem_.coef[a]) * subproblem_.terms[a].norm;
  });
  return list;
}

void ActiveSetSolver::drop(Index member) {
  factor_.remove(member);
  members_.erase(members_.begin() + member);
  pool_.poll();
}

bool ActiveSetSolver::update() {
  for (Index i = std::ssize(members_) - 1; i >= 0; --i) {
    if (!in_support(members_[i])) drop(i);
  }
  const std::vector<Index> list = positions();
  const Index size = std::ssize(list);
  const Index first = std::ssize(members_);
  if (first == size) return true;
  Array rows((size - first) * size);
  subproblem_.set->products(list, first, {rows.data(), size, size - first});
  for (Index i = first; i < size; ++i) {
    double* row = &rows[(i - first) * size];
    row[i] += ridge(list[i]);
    if (!factor_.append(row, 0)) return false;
    members_.push_back(subproblem_.columns[list[i]]);
    pool_.poll();
  }
  return true;
}

bool ActiveSetSolver::rebuild() {
  members_.clear();
  const std::vector<Index> list = positions();
  const Index size = std::ssize(list);
  strength_ = subproblem_.kkt.l2(kUnitTerm);
  factor_ = Cholesky(size);
  if (size == 0) return true;
  subproblem_.set->products(list, 0, factor_.vectors());
  for (Index i = 0; i < size; ++i) {
    factor_.row(i)[i] += ridge(list[i]);
    members_.push_back(subproblem_.columns[list[i]]);
  }
  return factor_.factor(0, pool_);
}

void ActiveSetSolver::solve() {
  const Costs each = costs();
  for (bool done = each.update < each.rebuild ? update() : rebuild(); !done; done = rebuild()) {
    damping_ *= 100;
    pool_.poll();
  }
  const KktCheck& kkt = subproblem_.kkt;
  std::vector<Index> list = positions();
  Array residuals;
  Array coef;
  Array signs;
  for (const Index a : list) {
    residuals.push_back(subproblem_.kkt_residual(a));
    coef.push_back(subproblem_.coef[a]);
    signs.push_back(kkt.is_nonsmooth(subproblem_.terms[a]) ? std::copysign(1.0, coef.back()) : 0);
  }
  for (int refinements = 0; refinements <= kMaxRefinements;) {
    Array step = residuals;
    factor_.solve(step.data());
    const auto fraction = take_active_set_step<double>(coef, step, signs);
    bool converged = true;
    for (Index i = std::ssize(list) - 1; i >= 0; --i) {
      const Term& term = subproblem_.terms[list[i]];
      subproblem_.coef[list[i]] = coef[i];
      // A whole step leaves only the residual that is due to the damping.
      residuals[i] += fraction * (damping_ * kkt.curvature(term) * step[i] - residuals[i]);
      converged = converged && std::abs(residuals[i]) <= kkt.noise(term);
      if (coef[i] != 0 || signs[i] == 0) continue;
      drop(i);
      list.erase(list.begin() + i);
      for (Array* values : {&residuals, &coef, &signs}) values->erase(values->begin() + i);
    }
    if (fraction < 1) continue;
    if (converged) break;
    ++refinements;
  }
}

}  // namespace gramfit::detail

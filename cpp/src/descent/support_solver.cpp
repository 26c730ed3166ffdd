#include "descent/support_solver.hpp"

#include <algorithm>
#include <limits>

namespace gramfit::detail {
namespace {

constexpr int kMostRefinements = 3;

}  // namespace

bool SupportSolver::in_support(Index column) const {
  const Index a = problem_.position[column];
  return a >= 0 && problem_.coef[a] != 0;
}

double SupportSolver::ridge(Index position) const {
  const Term& term = problem_.terms[position];
  return problem_.optimality.l2(term) + damping_ * problem_.optimality.curvature(term);
}

SupportSolver::Costs SupportSolver::costs() const {
  const auto size =
      static_cast<double>(std::ssize(problem_.coef) - std::ranges::count(problem_.coef, 0.0));
  const auto staying =
      static_cast<double>(std::ranges::count_if(members_, [&](Index j) { return in_support(j); }));
  const double entering = size - staying;
  const double leaving = static_cast<double>(members_.size()) - staying;
  const double product = problem_.set->costs().product;
  const double solve = size * (10 + 0.06 * size);
  constexpr double kNever = std::numeric_limits<double>::infinity();
  if (!fits_in_memory(4 * size * size)) return {kNever, kNever};
  const bool current = strength_ == problem_.optimality.l2(kUnitTerm);
  return {current ? (2 + entering + 2 * leaving) * solve + entering * size * product : kNever,
          2 * solve + size * size * (2 + product / 2 + size / 200)};
}

double SupportSolver::cost() const {
  const Costs each = costs();
  return std::min(each.update, each.rebuild);
}

std::vector<Index> SupportSolver::positions() const {
  std::vector<Index> list;
  std::vector<bool> listed(problem_.coef.size());
  for (const Index column : members_) {
    list.push_back(problem_.position[column]);
    listed[list.back()] = true;
  }
  for (Index a = 0; a < std::ssize(listed); ++a) {
    if (problem_.coef[a] != 0 && !listed[a]) list.push_back(a);
  }
  // The largest go first, being the least likely to leave, since late columns are cheap to drop.
  std::ranges::stable_sort(list.begin() + std::ssize(members_), list.end(), {}, [&](Index a) {
    return -std::abs(problem_.coef[a]) * problem_.terms[a].length;
  });
  return list;
}

void SupportSolver::drop(Index member) {
  factor_.remove(member);
  members_.erase(members_.begin() + member);
  team_.poll();
}

bool SupportSolver::update() {
  for (Index i = std::ssize(members_) - 1; i >= 0; --i) {
    if (!in_support(members_[i])) drop(i);
  }
  const std::vector<Index> list = positions();
  const Index size = std::ssize(list);
  const Index first = std::ssize(members_);
  if (first == size) return true;
  Array rows((size - first) * size);
  problem_.set->products(list, first, {rows.data(), size, size - first});
  for (Index i = first; i < size; ++i) {
    double* row = &rows[(i - first) * size];
    row[i] += ridge(list[i]);
    if (!factor_.append(row, 0)) return false;
    members_.push_back(problem_.columns[list[i]]);
    team_.poll();
  }
  return true;
}

bool SupportSolver::rebuild() {
  members_.clear();
  const std::vector<Index> list = positions();
  const Index size = std::ssize(list);
  strength_ = problem_.optimality.l2(kUnitTerm);
  factor_ = Triangle(size);
  if (size == 0) return true;
  problem_.set->products(list, 0, factor_.lines());
  for (Index i = 0; i < size; ++i) {
    factor_.row(i)[i] += ridge(list[i]);
    members_.push_back(problem_.columns[list[i]]);
  }
  return factor_.factor(0, team_);
}

void SupportSolver::solve() {
  const Costs each = costs();
  for (bool done = each.update < each.rebuild ? update() : rebuild(); !done; done = rebuild()) {
    damping_ *= 100;
    team_.poll();
  }
  const Optimality& judge = problem_.optimality;
  std::vector<Index> list = positions();
  Array pulls;
  for (const Index a : list) pulls.push_back(problem_.pull(a));
  for (int refinements = 0; refinements <= kMostRefinements;) {
    Array step = pulls;
    factor_.solve(step.data());
    double share = 1;
    Index blocker = -1;
    for (Index i = 0; i < std::ssize(list); ++i) {
      const double reach = -problem_.coef[list[i]] / step[i];
      if (reach > 0 && reach < share && judge.has_corner(problem_.terms[list[i]])) {
        share = reach;
        blocker = i;
      }
    }
    bool settled = true;
    for (Index i = std::ssize(list) - 1; i >= 0; --i) {
      const Term& term = problem_.terms[list[i]];
      double& coef = problem_.coef[list[i]];
      const bool negative = coef < 0;
      coef += share * step[i];
      pulls[i] += share * (damping_ * judge.curvature(term) * step[i] - pulls[i]);
      settled = settled && std::abs(pulls[i]) <= judge.noise(term);
      if (i != blocker && !(judge.has_corner(term) && (negative ? coef >= 0 : coef <= 0))) continue;
      coef = 0;
      drop(i);
      list.erase(list.begin() + i);
      pulls.erase(pulls.begin() + i);
    }
    if (blocker >= 0) continue;
    if (settled) break;
    ++refinements;
  }
}

}  // namespace gramfit::detail

#include "solvers/active_set.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "solvers/active_set_step.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

constexpr int kMaxRefinements = 3;
constexpr int kMaxHalvings = 30;

}  // namespace

bool extend_factor(Cholesky& factor, const Subproblem& subproblem, WorkingSet::Positions positions,
                   ThreadPool& pool, const std::function<double(Index)>& ridge) {
  const Index first = factor.size();
  const Index size = std::ssize(positions);
  if (first == size) return true;
  factor.grow(size);
  subproblem.set->products(positions, first,
                           {factor.row(first), factor.vectors().stride, size - first});
  for (Index i = first; i < size; ++i) factor.row(i)[i] += ridge(i);
  return factor.factor_from(first, 0, pool);
}

bool ActiveSetSolver::is_free(Index position) const {
  return subproblem_.kkt.is_free(subproblem_.terms[position], subproblem_.coef[position]);
}

bool ActiveSetSolver::in_support(Index column) const {
  const Index a = subproblem_.position[column];
  return a >= 0 && is_free(a);
}

double ActiveSetSolver::ridge(Index position) const {
  const Term& term = subproblem_.terms[position];
  return subproblem_.kkt.l2(term) + damping_ * subproblem_.kkt.curvature(term);
}

ActiveSetSolver::Costs ActiveSetSolver::costs() const {
  Index free = 0;
  for (Index a = 0; a < std::ssize(subproblem_.coef); ++a) free += is_free(a) ? 1 : 0;
  const auto size = static_cast<double>(free);
  const auto staying =
      static_cast<double>(std::ranges::count_if(members_, [&](Index j) { return in_support(j); }));
  const double entering = size - staying;
  const double leaving = static_cast<double>(members_.size()) - staying;
  const double product = subproblem_.set->costs().product;
  const double solve = tuning::triangular_solves_time(size);
  constexpr double kNever = std::numeric_limits<double>::infinity();
  if (!fits_in_memory(4 * size * size)) return {kNever, kNever};
  const bool current =
      strength_ == subproblem_.kkt.l2(kUnitTerm) && !curved_ && subproblem_.groups.empty();
  return {current ? (2 + entering + 2 * leaving) * solve + entering * size * product : kNever,
          2 * solve + size * size * (2 + product / 2) + tuning::cholesky_time(size)};
}

double ActiveSetSolver::cost() const {
  const Costs each = costs();
  return std::min(each.update, each.rebuild);
}

std::vector<Index> ActiveSetSolver::positions() const {
  std::vector<Index> list;
  list.reserve(subproblem_.coef.size());
  std::vector<bool> listed(subproblem_.coef.size());
  for (const Index column : members_) {
    list.push_back(subproblem_.position[column]);
    listed[list.back()] = true;
  }
  for (Index a = 0; a < std::ssize(listed); ++a) {
    if (is_free(a) && !listed[a]) list.push_back(a);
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
  for (Index i = std::ssize(members_); i < std::ssize(list); ++i)
    members_.push_back(subproblem_.columns[list[i]]);
  return extend_factor(factor_, subproblem_, list, pool_, [&](Index i) { return ridge(list[i]); });
}

bool ActiveSetSolver::rebuild() {
  members_.clear();
  const std::vector<Index> list = positions();
  const Index size = std::ssize(list);
  strength_ = subproblem_.kkt.l2(kUnitTerm);
  curved_ = !subproblem_.groups.empty();
  factor_ = Cholesky(size);
  if (size == 0) return true;
  subproblem_.set->products(list, 0, factor_.vectors());
  for (Index i = 0; i < size; ++i) {
    factor_.row(i)[i] += ridge(list[i]);
    members_.push_back(subproblem_.columns[list[i]]);
  }
  if (curved_) add_group_hessians(list);
  return factor_.factor(0, pool_);
}

void ActiveSetSolver::add_group_hessians(std::span<const Index> positions) {
  std::vector<Index> rows(subproblem_.coef.size(), -1);
  for (Index i = 0; i < std::ssize(positions); ++i) rows[positions[i]] = i;
  for (const Group& group : subproblem_.groups) {
    group.hessian(subproblem_.kkt, subproblem_.coef, [&](Index a, Index b, double cell) {
      if (rows[b] >= 0 && rows[b] <= rows[a]) factor_.row(rows[a])[rows[b]] += cell;
    });
  }
}

void ActiveSetSolver::solve() {
  const Costs each = costs();
  for (bool done = each.update < each.rebuild ? update() : rebuild(); !done; done = rebuild()) {
    damping_ *= 100;
    pool_.poll();
  }
  if (!curved_) return minimise_model();
  const Array start = subproblem_.coef;
  minimise_model();
  backtrack(start);
}

void ActiveSetSolver::minimise_model() {
  const KktCheck& kkt = subproblem_.kkt;
  Array slopes(curved_ ? subproblem_.coef.size() : 0);
  for (const Group& group : subproblem_.groups) {
    if (group.norm(subproblem_.coef) > 0)
      group.subgradient(kkt, subproblem_.terms, subproblem_.coef, {}, slopes);
  }
  std::vector<Index> list = positions();
  Array residuals;
  Array coef;
  std::vector<Interval> pieces;
  residuals.reserve(list.size());
  coef.reserve(list.size());
  pieces.reserve(list.size());
  for (const Index a : list) {
    residuals.push_back(subproblem_.kkt_residual(a) - (curved_ ? slopes[a] : 0));
    coef.push_back(subproblem_.coef[a]);
    pieces.push_back(kkt.piece(subproblem_.terms[a], coef.back()));
  }
  for (int refinements = 0; refinements <= kMaxRefinements;) {
    Array step = residuals;
    factor_.solve(step.data());
    const auto fraction = take_active_set_step<double>(coef, step, pieces);
    bool converged = true;
    for (Index i = std::ssize(list) - 1; i >= 0; --i) {
      const Term& term = subproblem_.terms[list[i]];
      subproblem_.coef[list[i]] = coef[i];
      // A whole step leaves only the residual that is due to the damping.
      residuals[i] += fraction * (damping_ * kkt.curvature(term) * step[i] - residuals[i]);
      converged = converged && std::abs(residuals[i]) <= kkt.noise(term);
      if (coef[i] != pieces[i].lower && coef[i] != pieces[i].upper) continue;
      drop(i);
      list.erase(list.begin() + i);
      pieces.erase(pieces.begin() + i);
      for (Array* values : {&residuals, &coef}) values->erase(values->begin() + i);
    }
    if (fraction < 1) continue;
    if (converged) break;
    ++refinements;
  }
}

void ActiveSetSolver::backtrack(const Array& start) {
  const WorkingSet& set = *subproblem_.set;
  Array& coef = subproblem_.coef;
  Array step = coef;
  add_scaled(step, -1, start);
  std::vector<Index> all(step.size());
  std::iota(all.begin(), all.end(), 0);
  Array image(subproblem_.state.size());
  for (const Index a : all) {
    if (step[a] != 0) set.move(a, step[a], image);
  }
  const double curvature = -set.along(all, step, image, image);
  const double descent = set.along(all, step, image, subproblem_.state);
  double to_zero = 1;
  for (const Group& group : subproblem_.groups)
    to_zero = std::min(to_zero, group.fraction_to_zero(start, step));
  double fraction = 1;
  for (int halvings = 0; halvings < kMaxHalvings; ++halvings) {
    double change = fraction * (fraction * curvature / 2 - descent);
    change += subproblem_.change_in_groups(start, coef);
    for (const Index a : all)
      change += subproblem_.kkt.change(subproblem_.terms[a], start[a], coef[a]);
    if (change <= 0) return;
    fraction = fraction > to_zero ? to_zero : fraction / 2;
    for (const Index a : all)
      coef[a] = subproblem_.terms[a].bounds.clamp(start[a] + fraction * step[a]);
  }
  coef = start;
}

}  // namespace gramfit::detail

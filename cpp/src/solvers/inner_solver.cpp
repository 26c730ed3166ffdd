#include "solvers/inner_solver.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "solvers/anderson.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kStallsOfGroups = 5;
/// For each column that a sweep moved in or out of the support, an active-set solve drops a few,
/// and each drop costs a few triangular solves.
constexpr double kSolvesPerChange = 12;

}  // namespace

double InnerSolver::select_active() {
  subproblem_.refresh();
  active_.clear();
  inactive_.clear();
  double worst = 0;
  active_groups_.clear();
  std::vector<bool> grouped(subproblem_.groups.empty() ? 0 : subproblem_.coef.size());
  for (const Group& group : subproblem_.groups) {
    const double error = blocks_.error(group);
    if (error > 0 || group.norm(subproblem_.coef) > 0) active_groups_.push_back(&group);
    for (const Index a : group.members) grouped[a] = true;
    worst = std::max(worst, error);
  }
  for (Index a = 0; a < std::ssize(subproblem_.coef); ++a) {
    if (!grouped.empty() && grouped[a]) continue;
    const double error = subproblem_.kkt.error(subproblem_.terms[a], subproblem_.kkt_residual(a));
    (error > 0 || subproblem_.coef[a] != 0 ? active_ : inactive_).push_back(a);
    worst = std::max(worst, error);
  }
  // A coordinate that joins late delays convergence by more than sweeping a few idle ones costs.
  if (inactive_.size() < active_.size())
    active_.insert(active_.end(), inactive_.begin(), inactive_.end());
  alone_ = std::ssize(active_);
  for (const Group* group : active_groups_)
    active_.insert(active_.end(), group->members.begin(), group->members.end());
  return worst;
}

double InnerSolver::cost_of_drops() {
  in_support_.resize(subproblem_.coef.size());
  Index changes = 0;
  Index size = 0;
  for (const Index a : active_) {
    const char now = subproblem_.coef[a] != 0 ? 1 : 0;
    changes += now ^ std::exchange(in_support_[a], now);
    size += now;
  }
  return kSolvesPerChange * static_cast<double>(changes) *
         tuning::triangular_solves_time(static_cast<double>(size));
}

double InnerSolver::cost_in_dual() const {
  return dual_tries_ > 0 ? dual_.cost() : std::numeric_limits<double>::infinity();
}

bool InnerSolver::solve_dual(Index& iterations) {
  ++iterations;
  credit_ = 0;
  in_dual_ = dual_.solve();
  dual_tries_ = in_dual_ ? dual_tries_ - 1 : 0;
  return in_dual_;
}

void InnerSolver::iterate(double tol, Index max_iter, Index& iterations) {
  if (in_dual_ && cost_in_dual() < 2 * active_set_.cost() && solve_dual(iterations)) return;
  const double dual_cost = cost_in_dual();
  const WorkingSet::Costs costs = subproblem_.set->costs();
  const double sweep_cost = costs.update * static_cast<double>(active_.size());
  // Groups are curved, so that one solve does not finish, and sweeps must earn each.
  const double budget = active_groups_.empty() ? tuning::kInstant + costs.allowance +
                                                     tuning::kFewestSweeps * sweep_cost
                                               : 0;
  std::optional<Anderson> anderson;
  double error = std::numeric_limits<double>::infinity();
  double solve_cost = 0;
  cost_of_drops();  // notes the support
  for (Index sweeps = 1; iterations < max_iter; ++sweeps) {
    pool_.poll();
    ++iterations;
    credit_ += sweep_cost;
    const double before =
        std::exchange(error, subproblem_.set->sweep(subproblem_, std::span(active_).first(alone_)));
    if (!active_groups_.empty()) error = std::max(error, blocks_.sweep(active_groups_));
    if (!active_groups_.empty() && blocks_.shuffles()) {
      anderson.reset();  // which needs every sweep to be the same map
    } else if (anderson) {
      if (error > tol) anderson->step();
    } else if (sweeps > 2 && error > tuning::kSlowSweep * before) {
      anderson.emplace(subproblem_, active_);
    }
    const bool soon = std::min(solve_cost, dual_cost) <= 4 * (budget + credit_);
    if (soon || sweeps % 16 == 0) solve_cost = active_set_.cost();
    if (error <= tol && !active_groups_.empty()) return;
    const double primal_cost = solve_cost + (soon ? cost_of_drops() : 0);
    if (std::min(primal_cost, dual_cost) <= budget + credit_ && iterations < max_iter) {
      if (dual_cost < primal_cost) {
        solve_dual(iterations);
        return;
      }
      in_dual_ = false;
      active_set_.solve();
      credit_ = 0;
      ++iterations;
      return;
    }
    if (error <= tol) return;
    if (iterations % 16 == 0) subproblem_.kkt.calibrate(subproblem_.terms, subproblem_.coef);
  }
}

double InnerSolver::solve(double tol, Index max_iter, Index& iterations) {
  credit_ /= 2;
  dual_tries_ = 2;
  blocks_.restart();
  // With groups no round is exact, so one that fails to help is no sign of rounding.
  const Index patience = subproblem_.groups.empty() ? 0 : kStallsOfGroups;
  Index stalls = 0;
  for (double before = std::numeric_limits<double>::infinity();;) {
    const double error = select_active();
    if (error <= tol || iterations >= max_iter) return error;
    if (error >= std::exchange(before, error) && ++stalls > patience) {
      subproblem_.kkt.allow_more_noise();
      stalls = 0;
    }
    iterate(tol, max_iter, iterations);
  }
}

}  // namespace gramfit::detail

#include "descent/inner_solver.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "descent/extrapolation.hpp"

namespace gramfit::detail {
namespace {

/// A sweep that leaves more than this share of the error is slow.
constexpr double kSlow = 0.25;
/// Iterating to the end takes at least about this many sweeps.
constexpr double kFewestSweeps = 15;
/// In nanoseconds: no caller notices this much.
constexpr double kInstant = 30'000;

}  // namespace

double InnerSolver::survey() {
  problem_.refresh();
  active_.clear();
  std::vector<Index> idle;
  double worst = 0;
  for (Index a = 0; a < std::ssize(problem_.coef); ++a) {
    const double error = problem_.optimality.error(problem_.terms[a], problem_.pull(a));
    (error > 0 || problem_.coef[a] != 0 ? active_ : idle).push_back(a);
    worst = std::max(worst, error);
  }
  // One that joins late sets the iteration back, which costs more than visiting a few in vain.
  if (idle.size() < active_.size()) active_.insert(active_.end(), idle.begin(), idle.end());
  return worst;
}

void InnerSolver::iterate(double tol, Index max_iter, Index& iterations) {
  const WorkingSet::Costs costs = problem_.set->costs();
  const double sweep_cost = costs.update * static_cast<double>(active_.size());
  const double free = kInstant + costs.allowance + kFewestSweeps * sweep_cost;
  std::optional<Extrapolation> extrapolation;
  double error = std::numeric_limits<double>::infinity();
  double finish_cost = 0;
  for (Index sweeps = 1; iterations < max_iter; ++sweeps) {
    team_.poll();
    ++iterations;
    credit_ += sweep_cost;
    const double before = std::exchange(error, problem_.set->sweep(problem_, active_));
    if (extrapolation) {
      if (error > tol) extrapolation->leap();
    } else if (sweeps > 2 && error > kSlow * before) {
      extrapolation.emplace(problem_, active_);
    }
    if (finish_cost <= 4 * (free + credit_) || sweeps % 16 == 0)
      finish_cost = support_solver_.cost();
    if (finish_cost <= free + credit_ && iterations < max_iter) {
      support_solver_.solve();
      credit_ = 0;
      ++iterations;
      return;
    }
    if (error <= tol) return;
    if (iterations % 16 == 0) problem_.optimality.calibrate(problem_.terms, problem_.coef);
  }
}

double InnerSolver::solve(double tol, Index max_iter, Index& iterations) {
  credit_ /= 2;
  for (double before = std::numeric_limits<double>::infinity();;) {
    const double error = survey();
    if (error <= tol || iterations >= max_iter) return error;
    if (error >= std::exchange(before, error)) problem_.optimality.allow_more_noise();
    iterate(tol, max_iter, iterations);
  }
}

}  // namespace gramfit::detail

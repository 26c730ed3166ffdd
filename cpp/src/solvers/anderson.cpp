#include "solvers/anderson.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "linalg/cholesky.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMemory = 4;
/// A difference is dropped if its projection on newer ones leaves under this fraction of its
/// squared norm.
constexpr double kRedundant = 1e-10;

}  // namespace

Anderson::Anderson(Subproblem& subproblem, WorkingSet::Positions active)
    : subproblem_(subproblem), active_(active) {
  for (const Index a : active) {
    scales_.push_back(std::sqrt(subproblem.kkt.curvature(subproblem.terms[a])));
    start_.push_back(subproblem.coef[a]);
  }
}

void Anderson::record() {
  Iterate now;
  if (std::ssize(differences_) == kMemory) {
    now = std::move(differences_.back());  // for its storage
    differences_.pop_back();
  }
  now.state = subproblem_.state;
  now.coef.resize(active_.size());
  now.step.resize(active_.size());
  for (Index i = 0; i < std::ssize(active_); ++i) {
    now.coef[i] = subproblem_.coef[active_[i]];
    now.step[i] = (now.coef[i] - start_[i]) * scales_[i];
  }
  start_ = now.coef;
  Iterate earlier = std::exchange(latest_, std::move(now));
  if (earlier.state.empty()) return;
  add_scaled(earlier.step, -1, latest_.step);
  add_scaled(earlier.coef, -1, latest_.coef);
  add_scaled(earlier.state, -1, latest_.state);
  differences_.push_front(std::move(earlier));
}

Array Anderson::mixing_weights() const {
  Cholesky factor(0);
  Array weights;
  Array products;
  for (const Iterate& each : differences_) {
    products.clear();
    for (Index k = 0; k <= factor.size(); ++k) {
      products.push_back(dot(each.step, differences_[k].step));
    }
    if (!factor.append(products.data(), kRedundant * products.back())) break;
    weights.push_back(-dot(each.step, latest_.step));
  }
  factor.solve(weights.data());
  return weights;
}

void Anderson::find_idle() {
  const Array& coef = subproblem_.coef;
  idle_.assign(subproblem_.groups.empty() ? 0 : coef.size(), false);
  for (const Group& group : subproblem_.groups) {
    if (group.norm(coef) > 0) continue;
    for (const Index a : group.members) idle_[a] = true;
  }
}

void Anderson::step() {
  record();
  const Array weights = mixing_weights();
  if (weights.empty()) return;
  direction_.assign(active_.size(), 0);
  image_.assign(subproblem_.state.size(), 0);
  for (Index k = 0; k < std::ssize(weights); ++k) {
    add_scaled(direction_, weights[k], differences_[k].coef);
    add_scaled(image_, weights[k], differences_[k].state);
  }

  const KktCheck kkt = subproblem_.kkt;
  const WorkingSet& set = *subproblem_.set;
  ends_.resize(active_.size());
  find_idle();
  double change = 0;
  double ridge = 0;
  double diagonal = 0;
  for (Index i = 0; i < std::ssize(active_); ++i) {
    const Term& term = subproblem_.terms[active_[i]];
    const double from = start_[i];
    const double wanted = from + direction_[i];
    const bool idle = !idle_.empty() && idle_[active_[i]];
    const double to = ends_[i] = idle ? 0 : kkt.stop(term, from, wanted);
    if (to != wanted) {
      set.move(active_[i], to - wanted, image_);
      direction_[i] = to - from;
    }
    change += kkt.change(term, from, to);
    ridge += kkt.l2(term) * direction_[i] * direction_[i];
    diagonal += kkt.curvature(term) * direction_[i] * direction_[i];
  }
  const double curvature = -set.along(active_, direction_, image_, image_);
  subproblem_.kkt.observe_curvature((curvature + ridge) / diagonal);
  change += curvature / 2 - set.along(active_, direction_, image_, subproblem_.state);
  const auto write_ends = [&](Array& coef) {
    for (Index i = 0; i < std::ssize(active_); ++i) coef[active_[i]] = ends_[i];
  };
  if (!subproblem_.groups.empty()) {
    Array coef = subproblem_.coef;
    write_ends(coef);
    change += subproblem_.change_in_groups(subproblem_.coef, coef);
  }
  if (!(change <= kkt.objective_noise())) return;
  write_ends(subproblem_.coef);
  add_scaled(subproblem_.state, 1, image_);
  start_.swap(ends_);
}

}  // namespace gramfit::detail

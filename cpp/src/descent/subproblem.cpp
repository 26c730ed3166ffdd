#include "descent/subproblem.hpp"

#include <algorithm>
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
  optimality.calibrate(terms, coef);
}

double Subproblem::sweep(WorkingSet::Positions active) {
  const Optimality judge = optimality;
  double worst = 0;
  for (const Index a : active) {
    const Term& term = terms[a];
    const double before = coef[a];
    const double inverse = 1 / judge.curvature(term);
    const double correlation = set->correlation(a, state);
    coef[a] = judge.shrink(correlation + term.squares * before, judge.l1(term)) * inverse;
    if (coef[a] != before) set->move(a, coef[a] - before, state);
    worst = std::max(worst, judge.error(term, judge.pull(term, before, correlation)));
  }
  return worst;
}

ConjugateSteps::ConjugateSteps(Subproblem& problem, WorkingSet::Positions active)
    : problem_(problem),
      active_(active),
      earlier_coef_(active.size()),
      correlation_(active.size()),
      pull_(active.size()),
      gradient_step_(active.size()),
      direction_(active.size()),
      gradient_image_(problem.state.size()),
      image_(problem.state.size()) {
  for (Index i = 0; i < std::ssize(active); ++i) earlier_coef_[i] = problem.coef[active[i]];
}

double ConjugateSteps::aim() {
  const Optimality judge = problem_.optimality;
  const WorkingSet& set = *problem_.set;
  std::ranges::fill(gradient_image_, 0.0);
  double worst = 0;
  double change = 0;
  double descent = 0;
  double overlap = 0;
  for (Index i = 0; i < std::ssize(active_); ++i) {
    const Index a = active_[i];
    const Term& term = problem_.terms[a];
    const double coef = problem_.coef[a];
    const double inverse = 1 / judge.curvature(term);
    const double correlation = set.correlation(a, problem_.state);
    const double pull = judge.pull(term, coef, correlation);
    const double step = pull * inverse;
    if (step != 0) set.move(a, step, gradient_image_);
    worst = std::max(worst, judge.error(term, pull));
    change += judge.change(term, earlier_coef_[i], coef, (correlation_[i] + correlation) / 2);
    descent += step * pull;
    overlap += step * pull_[i];
    correlation_[i] = correlation;
    pull_[i] = pull;
    gradient_step_[i] = step;
  }
  memory_ = descent_ > 0 ? std::max((descent - overlap) / descent_, 0.0) : 0;  // Polak-Ribiere
  descent_ = descent;
  last_change_ = change;
  return worst;
}

bool ConjugateSteps::advance() {
  Optimality& judge = problem_.optimality;
  const WorkingSet& set = *problem_.set;
  const Index size = std::ssize(active_);
  Array& coef = problem_.coef;
  if (last_change_ > 0) {
    for (Index i = 0; i < size; ++i) coef[active_[i]] = earlier_coef_[i];
    problem_.refresh();
    return false;
  }
  kernels().add_scaled(gradient_step_.data(), memory_, direction_.data(), size);
  kernels().add_scaled(gradient_image_.data(), memory_, image_.data(), std::ssize(image_));
  direction_.swap(gradient_step_);
  image_.swap(gradient_image_);
  double curvature = set.curvature(active_, direction_, image_);
  double diagonal = 0;
  for (Index i = 0; i < size; ++i) {
    const Term& term = problem_.terms[active_[i]];
    curvature += judge.l2(term) * direction_[i] * direction_[i];
    diagonal += judge.curvature(term) * direction_[i] * direction_[i];
  }
  const double length = kernels().dot(pull_.data(), direction_.data(), size) / curvature;
  if (!(length > 0) || std::isinf(length)) return false;
  judge.observe_curvature(curvature / diagonal);

  kernels().add_scaled(problem_.state.data(), length, image_.data(), std::ssize(image_));
  for (Index i = 0; i < size; ++i) {
    const Index a = active_[i];
    earlier_coef_[i] = coef[a];
    coef[a] += length * direction_[i];
    const bool crossed = std::signbit(coef[a]) != std::signbit(earlier_coef_[i]) || coef[a] == 0;
    if (!crossed || earlier_coef_[i] == 0 || !judge.has_corner(problem_.terms[a])) continue;
    set.move(a, -std::exchange(coef[a], 0), problem_.state);
    set.move(a, -std::exchange(direction_[i], 0), image_);
  }
  return true;
}

}  // namespace gramfit::detail

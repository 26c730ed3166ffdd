#include "descent/conjugate_gradient.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "descent/progress.hpp"

namespace gramfit::detail {
namespace {

/// Starts from zero, where `progress.correlation` is the right-hand side.
void iterate(const View& view, std::span<const Term> terms, std::span<const Index> collinear,
             const Descent& descent, Progress& progress, Team& team) {
  const Index p = std::ssize(terms);
  Optimality& judge = progress.optimality;
  const Array scales = judge.step_scales(terms, collinear);
  Array pulls(p);
  Array direction(p);
  for (double before = 0; !progress.finished(terms, descent); ++progress.iterations) {
    team.poll();
    double descent_rate = 0;
    for (Index j = 0; j < p; ++j) {
      pulls[j] = progress.correlation[j] - judge.l2(terms[j]) * progress.coef[j];
      descent_rate += pulls[j] * scales[j] * pulls[j];
    }
    const double memory = before > 0 ? descent_rate / before : 0;
    before = descent_rate;
    for (Index j = 0; j < p; ++j) direction[j] = scales[j] * pulls[j] + memory * direction[j];

    const Array image = view.correlation(View::kNoTarget, direction);
    double curvature = 0;
    double diagonal = 0;
    for (Index j = 0; j < p; ++j) {
      curvature += direction[j] * (judge.l2(terms[j]) * direction[j] - image[j]);
      diagonal += direction[j] * judge.curvature(terms[j]) * direction[j];
    }
    if (!(curvature > 0)) return;
    judge.observe_curvature(curvature / diagonal);
    kernels().add_scaled(progress.coef.data(), descent_rate / curvature, direction.data(), p);
    kernels().add_scaled(progress.correlation.data(), descent_rate / curvature, image.data(), p);
  }
}

}  // namespace

Solution conjugate_gradient(const View& view, Index target, const Options& options,
                            std::span<const Index> collinear, Team& team) {
  const std::vector<Term> terms = terms_of(view.statistics(), options.penalty);
  Progress progress({view.statistics(), target, terms, options.penalty}, view.cross(target));
  iterate(view, terms, collinear, options.descent, progress, team);
  return progress.solution(view, target, terms, options.descent);
}

Dependence find_dependence(const View& view, const Options& options, Team& team) {
  if (auto known = view.dependence()) return *std::move(known);
  const Statistics& statistics = view.statistics();
  const Index p = statistics.features();
  const Index most = statistics.rows - (options.fit_intercept ? 1 : 0);
  Dependence found{0, {}};
  for (Index j = 0; j < p; ++j) {
    if (!statistics.absent[j]) found.collinear.push_back(j);
  }
  const Index present = std::ssize(found.collinear);
  if (present > most) return {most, std::move(found.collinear)};

  // Try to recover random coefficients from their own predictions. What is missed lies in the
  // null space, and is not zero in just the columns that take part in a dependence.
  const std::vector<Term> terms = terms_of(statistics, {});
  std::mt19937_64 random(p);
  Array planted(p);
  for (const Index j : found.collinear) {
    planted[j] = (std::ldexp(static_cast<double>(random()), -63) - 1) / terms[j].length;
  }
  const Optimality judge(statistics, View::kNoTarget, terms, {});
  Progress progress(judge, view.correlation(View::kNoTarget, planted));
  constexpr double kMissed = 1e-4;
  const auto recovered = [&](Index j) {
    return std::abs(progress.coef[j] + planted[j]) * terms[j].length < kMissed;
  };
  const Descent limits{kMissed / 1000, options.descent.max_iter};
  iterate(view, terms, {}, limits, progress, team);
  if (progress.accuracy > limits.tol) return {present, {}};
  std::erase_if(found.collinear, recovered);
  found.rank = present - (found.collinear.empty() ? 0 : 1);
  return found;
}

}  // namespace gramfit::detail

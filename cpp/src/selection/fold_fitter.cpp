#include "selection/fold_fitter.hpp"

#include <algorithm>
#include <utility>

#include "fit/solve.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {
namespace {

/// A decomposition costs about as much as this many fits.
constexpr Index kFitsPerPencil = 6;
/// A step of refinement that is this small, squared, leaves about twice as many digits.
constexpr double kSettled = 1e-16;
constexpr int kMostSteps = 3;

}  // namespace

FoldFitter::FoldFitter(std::shared_ptr<const MomentsData> train, Precision precision,
                       const Options& options, std::span<const double> alphas, ThreadPool& pool)
    : train_(std::move(train)), precision_(precision), pool_(pool) {
  const Penalty& penalty = options.penalty;
  if (penalty.kind != Penalty::Kind::ridge || is_bounded(penalty)) return;
  for (const AlphaRun& run : runs_of(alphas)) {
    if (std::ssize(run.alphas) <= kFitsPerPencil) continue;
    if (!sums_) sums_ = std::make_unique<ModelMoments>(*train_, options.fit_intercept);
    if (auto pencil = RidgePencil::of(*sums_, Precision::extended, penalty, run.alphas, 0, pool))
      runs_.push_back({run.alphas.front(), run.alphas.back(), std::move(*pencil)});
  }
}

std::optional<Fit> FoldFitter::refined(const RidgePencil& pencil, const Penalty& penalty) const {
  const ModelMoments& sums = *sums_;
  const std::vector<double> ridge = sums.system(penalty).ridge;
  const Bidiagonal factor = pencil.at(penalty.alpha);
  const auto penalty_of = [&](const Array& coef) {
    double sum = 0;
    for (Index j = 0; j < std::ssize(coef); ++j) sum += ridge[j] * coef[j] * coef[j];
    return sum;
  };
  Fit fit;
  for (const ExtendedVector& xy : sums->xy) {
    ExtendedVector coef = pencil.solve(factor, xy.high);
    bool settled = false;
    for (int steps = 0; !settled; ++steps) {
      if (steps == kMostSteps) return std::nullopt;
      ExtendedVector residual = xy;
      residual.add(-1.0, sums->xx * coef);
      for (Index j = 0; j < coef.size(); ++j) residual.set(j, residual[j] - coef[j] * ridge[j]);
      const ExtendedVector step = pencil.solve(factor, residual.high);
      coef.add(1.0, step);
      // The penalty sees the directions that the training rows do not, and the test rows may.
      settled = dot(step.high, residual.high) <= kSettled * dot(coef, xy).high &&
                penalty_of(step.high) <= kSettled * penalty_of(coef.high);
    }
    fit.targets.push_back(sums.solution(std::ssize(fit.targets), coef));
    pool_.poll();
  }
  return fit;
}

Attempt<Fit> FoldFitter::fit(const Options& options) const {
  const double alpha = options.penalty.alpha;
  std::optional<Fit> shared;
  for (const Run& run : runs_) {
    if (run.least <= alpha && alpha <= run.most) shared = refined(run.pencil, options.penalty);
  }
  Attempt<Fit> result = shared ? Attempt<Fit>{std::move(*shared), 0}
                               : attempt(train_, Precision::extended, options, pool_);
  for (const Solution& model : result.answer.targets) {
    if (precision_ == Precision::extended) break;
    result.error = std::max(
        result.error, cancellation_error(train_->squared_terms(model.coef) + model.tss, model.rss));
  }
  return result;
}

}  // namespace gramfit::detail

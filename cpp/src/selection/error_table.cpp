#include "selection/error_table.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "penalty/penalty.hpp"
#include "selection/grid.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

Point as_point(const Solution& model) {
  Point point{std::vector<Index>(model.coef.size()), model.coef,
              Extended::sum(model.intercept, model.correction), model.iterations, model.accuracy};
  std::iota(point.columns.begin(), point.columns.end(), 0);
  return point;
}

}  // namespace

ErrorTable::ErrorTable(const CoordinateProblem& whole, const Options& options, const Search& search,
                       Index folds, ThreadPool& pool)
    : options_(options),
      rule_(search.rule),
      ratios_(search.l1_ratios),
      targets_(whole.statistics().targets()),
      folds_(folds),
      choices_(is_ridge(options) && !search.alpha_per_target ? 1 : targets_),
      fold_weights_(folds, 1),
      convergence_(folds),
      pool_(pool) {
  if (ratios_.empty()) ratios_.push_back(options.penalty.l1_ratio);
  const AlphaRange range(whole, options.penalty, pool);
  for (Index t = 0; Choice& choice : choices_) {
    if (is_ridge(options) && t > 0) {  // one grid lets the targets share each factorisation
      choice.alphas = choices_.front().alphas;
      continue;
    }
    const Range served = is_ridge(options) ? Range{0, targets_} : Range{t, t + 1};
    for (Index r = 0; r < std::ssize(ratios_); ++r) {
      const std::vector<double> alphas = alphas_of(search.grid, range, served, with_ratio(r));
      choice.alphas.insert(choice.alphas.end(), alphas.begin(), alphas.end());
      count_ = std::ssize(alphas);
    }
    ++t;
  }
  const double cells = static_cast<double>(targets_ * candidates()) * static_cast<double>(folds);
  require_memory(4 * cells, text("A table of ", cells, " errors"), "Use fewer alphas or folds");
  errors_.resize(targets_ * candidates() * folds);
}

Options ErrorTable::with_ratio(Index r) const {
  Options options = options_;
  options.penalty.l1_ratio = ratios_[r];
  return options;
}

std::span<double> ErrorTable::errors(Index target, Index candidate) {
  return std::span(errors_).subspan((target * candidates() + candidate) * folds_, folds_);
}

bool ErrorTable::accepts(double rounding_error) {
  if (!is_accepted(rounding_error)) rounding_error_ = rounding_error;
  return is_accepted(rounding_error_);
}

void ErrorTable::score_paths(Index fold, const CoordinateProblem& train, const FoldFit& fit,
                             const Test& test) {
  // Only given alphas can be zero, and they are the same for every target and ratio.
  const Index zeros =
      is_bounded(options_.penalty) ? 0 : std::ranges::count(alphas().first(count_), 0.0);
  for (Index r = 0; r < std::ssize(ratios_); ++r) {
    Options options = with_ratio(r);
    for (Index t = 0; t < targets_ && zeros < count_ && is_accepted(rounding_error_); ++t) {
      const auto own = std::span(choices_[t].alphas).subspan(r * count_, count_ - zeros);
      const auto [points, error] = descend_path(train, t, options, own, pool_);
      if (accepts(error)) record(fold, r * count_, t, points, test);
    }
    options.penalty.alpha = 0;
    for (Index k = count_ - zeros; k < count_; ++k)
      score_fit(fold, r * count_ + k, options, fit, test);
  }
}

void ErrorTable::score_fits(Index fold, const FoldFit& fit, const Test& test) {
  Options options = options_;
  // The last alpha is usually the least, and so the first to need more precision.
  for (Index k = count_ - 1; k >= 0; --k) {
    options.penalty.alpha = alphas()[k];
    score_fit(fold, k, options, fit, test);
  }
}

void ErrorTable::take(Index fold, double weight, std::span<const double> given) {
  fold_weights_[fold] = weight;
  for (Index at = 0; at < std::ssize(given); ++at) errors_[at * folds_ + fold] = given[at];
}

void ErrorTable::score_fit(Index fold, Index candidate, const Options& options, const FoldFit& fit,
                           const Test& test) {
  pool_.poll();
  if (!is_accepted(rounding_error_)) return;
  const auto [fitted, error] = fit(options);
  for (Index t = 0; t < targets_ && accepts(error); ++t) {
    record(fold, candidate, t, std::vector{as_point(fitted.targets[t])}, test);
  }
}

void ErrorTable::record(Index fold, Index first, Index target, std::span<const Point> points,
                        const Test& test) {
  fold_weights_[fold] = test.weight;
  merge_convergence(convergence_[fold], convergence_of(points, options_.descent));
  for (Index k = first; const double error : test.errors(target, points)) {
    errors(target, k++)[fold] = error;
  }
}

void ErrorTable::gather_errors() {
  const Index shared = targets_ / std::ssize(choices_);
  const Index size = candidates() * folds_;
  for (Index t = 0; t < targets_; ++t) {
    std::vector<double>& own = choices_[t / shared].errors;
    own.resize(size);
    kernels().add_scaled(own.data(), 1 / static_cast<double>(shared), &errors_[t * size], size);
  }
}

double ErrorTable::mean(std::span<const double> errors) const {
  double sum = 0;
  for (Index fold = 0; fold < folds_; ++fold) {
    if (fold_weights_[fold] > 0) sum += fold_weights_[fold] * errors[fold];
  }
  return sum;
}

void ErrorTable::average() {
  const double total = std::accumulate(fold_weights_.begin(), fold_weights_.end(), 0.0);
  require(total > 0, "no split of cv tests on a row of positive weight",
          Remedy{"Give other splits"});
  double concentration = 0;
  for (double& weight : fold_weights_) {
    weight /= total;
    concentration += weight * weight;
  }
  // Kish's effective number of folds, to which one of next to no weight adds next to nothing.
  const double spare = 1 / concentration - 1;
  gather_errors();
  for (Choice& choice : choices_) {
    for (Index k = 0; k < candidates(); ++k) {
      const auto own = std::span(choice.errors).subspan(k * folds_, folds_);
      const double centre = choice.mean_errors.emplace_back(mean(own));
      double spread = 0;
      for (Index fold = 0; fold < folds_; ++fold) {
        const double weight = fold_weights_[fold];
        if (weight > 0) spread = std::hypot(spread, std::sqrt(weight) * (own[fold] - centre));
      }
      choice.standard_errors.push_back(spare > 0 ? spread / std::sqrt(spare) : 0);
    }
  }
}

void ErrorTable::average(std::span<const ErrorSums> sums, const Statistics& whole, double unit) {
  const Index shared = targets_ / choices();
  const double scale = unit * unit / static_cast<double>(shared);
  for (Index c = 0; Choice& choice : choices_) {
    choice.errors.clear();
    choice.standard_errors.clear();
    for (Index k = 0; k < count_; ++k) {
      for (Index t = c * shared; t < (c + 1) * shared; ++t)
        errors(t, k).front() = unit * unit * (sums[k].of_targets[t] / whole.weight);
      const double total = sums[k].totals[c] / whole.weight;
      const double variance =
          std::max(sums[k].squared_totals[c] / whole.weight - total * total, 0.0);
      choice.errors.push_back(scale * total);
      choice.standard_errors.push_back(scale *
                                       std::sqrt(variance / static_cast<double>(whole.rows - 1)));
    }
    choice.mean_errors = choice.errors;
    ++c;
  }
}

Index ErrorTable::best_candidate(const Choice& choice) const {
  const std::vector<double>& means = choice.mean_errors;
  Index best = std::ranges::min_element(means) - means.begin();
  if (rule_ == Rule::least_error) return best;
  const Index first = best / count_ * count_;
  const double limit = means[best] + choice.standard_errors[best];
  for (Index k = first; k < first + count_; ++k) {
    if (means[k] <= limit && choice.alphas[k] > choice.alphas[best]) best = k;
  }
  return best;
}

Selection ErrorTable::finish(const AllRows& whole) {
  Selection result;
  std::vector<Strength> strengths;
  for (Index t = 0; t < targets_; ++t) {
    Choice& choice = choices_[t % choices()];
    const Index best = best_candidate(choice);
    choice.alpha = choice.alphas[best];
    choice.l1_ratio = ratios_[best / count_];
    strengths.push_back({choice.alpha, choice.l1_ratio});
    result.target_errors.push_back(mean(errors(t, best)));
    for (Index k = 0; k < candidates(); ++k) result.target_curves.push_back(mean(errors(t, k)));
  }
  result.fit = fit_each_target(whole, options_, strengths, pool_);
  static_cast<Choice&>(result) = choices_.front();
  result.choices = std::move(choices_);
  for (const Convergence& each : convergence_) merge_convergence(result.convergence, each);
  return result;
}

}  // namespace gramfit::detail

// A search's errors, by target, alpha and fold, and the penalties that follow from them.
#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <vector>

#include "gramfit/cross_validation.hpp"
#include "selection/each_target.hpp"
#include "selection/leave_one_out.hpp"
#include "solvers/coordinate_descent.hpp"

namespace gramfit::detail {

inline bool is_ridge(const Options& options) {
  return options.penalty.kind == Penalty::Kind::ridge;
}

/// Folds may be scored from several threads at once.
class ErrorTable {
 public:
  /// A fold's test rows.
  struct Test {
    double weight;
    /// The mean squared errors of some of a target's models.
    std::function<std::vector<double>(Index target, std::span<const Point>)> errors;
  };
  /// Fits a fold's training rows.
  using FoldFit = std::function<Attempt<Fit>(const Options&)>;

  /// `whole` is the problem of all the rows, which sets the alphas.
  ErrorTable(const CoordinateProblem& whole, const Options& options, const Search& search,
             Index folds, ThreadPool& pool);

  /// Ridge's.
  [[nodiscard]] std::span<const double> alphas() const { return choices_.front().alphas; }
  /// One, or as many as there are targets.
  [[nodiscard]] Index choices() const { return std::ssize(choices_); }

  /// Scores the elastic net on a fold. `fit` serves an alpha of zero, whose solution is that of
  /// least norm.
  void score_paths(Index fold, const CoordinateProblem& train, const FoldFit& fit,
                   const Test& test);
  /// Scores ridge on a fold.
  void score_fits(Index fold, const FoldFit& fit, const Test& test);
  /// Takes ridge's errors on a fold, by target, then by alpha.
  void take(Index fold, double weight, std::span<const double> given);
  /// The greatest rounding error of the fits so far. Once it is too large, no more are scored.
  [[nodiscard]] double rounding_error() const { return rounding_error_; }
  /// Takes each alpha's mean and standard error from the folds.
  void average();
  /// Takes them from each row's error instead.
  void average(std::span<const ErrorSums> sums, const Statistics& whole, double unit);

  /// After averaging: the place of the first choice's alpha.
  [[nodiscard]] Index chosen() const { return best_candidate(choices_.front()); }
  /// Chooses, and fits all the rows.
  Selection finish(const AllRows& whole);

 private:
  [[nodiscard]] Options with_ratio(Index r) const;
  [[nodiscard]] Index candidates() const { return std::ssize(ratios_) * count_; }
  /// The errors of a target at one candidate, for each fold.
  [[nodiscard]] std::span<double> errors(Index target, Index candidate);
  [[nodiscard]] double mean(std::span<const double> errors) const;
  void record(Index fold, Index first, Index target, std::span<const Point> points,
              const Test& test);
  void score_fit(Index fold, Index candidate, const Options& options, const FoldFit& fit,
                 const Test& test);
  bool accepts(double rounding_error);
  void gather_errors();
  [[nodiscard]] Index best_candidate(const Choice& choice) const;

  const Options& options_;
  Rule rule_;
  std::vector<double> ratios_;
  Index targets_;
  Index folds_;
  /// Of alphas, for each ratio.
  Index count_ = 0;
  std::vector<Choice> choices_;
  std::vector<double> errors_;
  std::vector<double> fold_weights_;
  std::vector<Convergence> convergence_;
  std::atomic<double> rounding_error_ = 0;
  ThreadPool& pool_;
};

}  // namespace gramfit::detail

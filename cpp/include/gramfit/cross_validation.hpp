// Choosing the penalty by the error on rows that a fit has not seen.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gramfit/path.hpp"

namespace gramfit {

/// Rows by their indices.
struct Split {
  std::span<const Index> test;
  /// Empty means all other rows.
  std::optional<std::span<const Index>> train = std::nullopt;
};

enum class Rule : std::uint8_t {
  least_error,
  /// The largest alpha whose error is within one standard error of the least.
  one_standard_error,
};

struct Search {
  /// As `folds`, for ridge: exact leave-one-out, without refitting.
  static constexpr Index kLeaveOneOut = 0;

  Grid grid = {};
  /// For the elastic net. Empty means the penalty's own.
  std::vector<double> l1_ratios = {};
  /// Without `splits`: this many folds, as `assign_folds` makes them.
  Index folds = 5;
  std::vector<Split> splits = {};
  Rule rule = Rule::least_error;
  /// If false, each fold is one run of consecutive rows.
  bool shuffle = true;
  /// Whether ridge chooses an alpha for each target, as the elastic net always does.
  bool alpha_per_target = false;
  /// Whether leave-one-out is to fill `Selection::residuals`.
  bool keeps_residuals = false;
  /// If false, leave-one-out may leave NaN in `Selection::target_curves`, except at the chosen
  /// alpha. That is far quicker for hundreds of targets that share an alpha.
  bool keeps_curves = true;
};

/// How the rows of positive weight are divided among folds.
struct FoldRule {
  Index folds = 5;
  /// For a chunk of a longer table: the rows of positive weight before it.
  Index first_row = 0;
  /// If set, the folds are runs of consecutive rows, of this many in all. Otherwise every `folds`
  /// rows in turn give one to each fold, in an order that is a fixed hash of their place.
  std::optional<Index> consecutive_rows = std::nullopt;
};

/// Each row's fold, for `MomentsReader::read_groups`.
std::vector<std::int32_t> assign_folds(const Data& data, const FoldRule& rule);

/// A penalty, and the errors that it was chosen by.
struct Choice {
  double alpha = 0;
  double l1_ratio = 0;
  /// For each l1_ratio, its alphas: from the largest down, except that ridge keeps a given order.
  std::vector<double> alphas;
  /// For each of those, a row of each fold's weighted mean squared error. It is NaN for a fold with
  /// no weight. Leave-one-out counts as one fold.
  std::vector<double> errors;
  /// For each of the alphas: the mean over the folds, each by its weight, and its standard error.
  std::vector<double> mean_errors;
  std::vector<double> standard_errors;
};

/// There is one choice, by errors averaged over the targets, or else one for each target, of which
/// this is the first.
struct Selection : Choice {
  /// On all the rows, with the chosen penalties.
  Fit fit;
  std::vector<Choice> choices;
  /// Each target's own mean error, at its chosen penalty.
  std::vector<double> target_errors;
  Convergence convergence;
  /// Of the search. The final fit has its own.
  Plan plan = {};
  /// For each target, its own mean error at each of its alphas.
  std::vector<double> target_curves = {};
  /// For each alpha, for each row, each target's residual when that row is left out. It is NaN for
  /// a row of weight zero.
  std::vector<double> residuals = {};
};

/// The search takes the place of the penalty's own alpha. On tall data, test sets that divide the
/// rows among them cost one read in all.
Selection cross_validate(const Data& data, const Options& options = {Penalty::lasso(0)},
                         const Search& search = {}, const Execution& execution = {});

/// Leaves out each of the folds in turn. The search's own folds and splits are not used.
Selection cross_validate(std::span<const Moments> folds,
                         const Options& options = {Penalty::lasso(0)}, const Search& search = {},
                         const Execution& execution = {});

}  // namespace gramfit

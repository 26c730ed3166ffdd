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
  /// Without `splits`: this many runs of consecutive rows.
  Index folds = 5;
  std::vector<Split> splits = {};
  Rule rule = Rule::least_error;
};

struct Selection {
  /// On all the rows, with the chosen penalty.
  Fit fit;
  double alpha = 0;
  double l1_ratio = 0;
  /// For each l1_ratio, its alphas: from the largest down, except that ridge keeps a given order.
  std::vector<double> alphas;
  /// For each of those, a row of each fold's weighted mean squared error, averaged over targets.
  /// It is NaN for a fold with no weight. Leave-one-out counts as one fold.
  std::vector<double> errors;
  /// For each of the alphas: the mean over the folds, and its standard error.
  std::vector<double> mean_errors;
  std::vector<double> standard_errors;
  Convergence convergence;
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

// Choosing columns: the subset of least RSS for each size, and a size by some criterion.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gramfit/fit.hpp"

namespace gramfit {

struct SubsetOptions {
  /// `automatic` is `exact` until a fixed budget of work is spent, and then gives the best found.
  enum class Method : std::uint8_t { automatic, exact, forward, backward };
  /// `cv` repeats the search in each fold.
  enum class Criterion : std::uint8_t { bic, aic, adjusted_r2, cv };
  /// Beyond so many columns `exact` is refused, and `automatic` is `forward`.
  static constexpr Index kMostExactColumns = 256;

  /// The most coefficients, besides the intercept. Some residual degree of freedom is always left.
  /// By default all, or half as many as the rows if all would leave none.
  std::optional<Index> max_features = std::nullopt;
  Method method = Method::automatic;
  Criterion criterion = Criterion::bic;
  bool fit_intercept = true;
  /// The lengths of the runs of columns that enter whole, in order. Empty means all ones.
  std::vector<Index> widths = {};
  /// For `Criterion::cv` on rows, as in `Search`.
  Index folds = 5;
  bool shuffle = true;
};

/// Each vector runs over the sizes, from zero.
struct SubsetPath {
  /// The columns of least RSS, among sets of at most that many.
  std::vector<std::vector<Index>> subsets;
  std::vector<double> rss;
  /// AIC and BIC are those of `Summary`, and `cv` is the mean squared error.
  std::vector<double> criterion;
  /// The least size at which the criterion is best.
  Index chosen = 0;
  /// Whether no subset can beat one of these by more than 1e-8 of its RSS, or 1e-16 of the TSS.
  bool proved = false;
};

struct SubsetFit {
  /// Least squares on the chosen columns, with zeros for the others. It has no moments.
  Fit fit;
  /// One for each target.
  std::vector<SubsetPath> paths;
};

SubsetFit best_subset(const Data& data, const SubsetOptions& options = {},
                      const Execution& execution = {});

/// From the moments of the folds. Only `Criterion::cv` needs more than one.
SubsetFit best_subset(std::span<const Moments> folds, const SubsetOptions& options = {},
                      const Execution& execution = {});

}  // namespace gramfit

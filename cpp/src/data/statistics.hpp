// What every solver needs to know about each column, however the data is held.
#pragma once

#include <vector>

#include "gramfit/fit.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// "Centred" means about the weighted mean with an intercept, and about zero without.
struct Statistics {
  Statistics(Index features, Index targets)
      : centre(features + targets),
        squares(features + targets),
        variance(features),
        absent(features) {}

  [[nodiscard]] Index features() const { return std::ssize(variance); }
  [[nodiscard]] Index targets() const { return centre.size() - features(); }

  /// Records a column of [X y], given its mean and its sum of squares about that mean.
  void record(Index column, Extended mean, double scatter, bool fit_intercept);

  /// A target's coefficients, with the intercept that follows from them.
  [[nodiscard]] Solution solution(Index target, const ExtendedVector& coef, double rss) const;

  /// The rows of positive weight, and their total weight.
  Index rows = 0;
  double weight = 0;
  /// For each column of [X y]: its mean, or 0 without an intercept, and its centred sum of squares.
  ExtendedVector centre;
  Array squares;
  /// For each feature: its variance, intercept or not.
  Array variance;
  /// The features that are constant (with an intercept) or zero (without) to within rounding.
  std::vector<bool> absent;
  /// Whether some feature's centre is far greater than its spread.
  bool distant = false;
};

}  // namespace gramfit::detail

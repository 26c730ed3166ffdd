// What every solver needs to know about each column, however the data is held.
#pragma once

#include <span>
#include <vector>

#include "gramfit/fit.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// "Centred" means about the weighted mean with an intercept, and about zero without.
struct Statistics {
  Statistics() = default;
  Statistics(Index features, Index targets)
      : epsilon(features + targets),
        centre(features + targets),
        squares(features + targets),
        variance(features),
        constant(features) {}

  [[nodiscard]] Index features() const { return std::ssize(variance); }
  [[nodiscard]] Index targets() const { return centre.size() - features(); }

  /// Records a column of [X y], given its mean and its sum of squares about that mean. Its
  /// `epsilon` must be set.
  void record(Index column, Extended mean, double scatter, bool fit_intercept);

  /// Corrects (X - centre.high)' vector to (X - centre)' vector, by subtracting centre.low times
  /// the vector's sum. That sum would be zero but for rounding.
  void finish_centring(std::span<const double> vector, double* products) const;

  /// A target's centred sum of squares, or zero if that is within rounding error.
  [[nodiscard]] double total_squares(Index target) const;

  /// A target's coefficients, with the intercept that follows from them.
  [[nodiscard]] Solution solution(Index target, const ExtendedVector& coef, double rss) const;

  /// The rows of positive weight, and their total weight.
  Index rows = 0;
  double weight = 0;
  /// For each column of [X y], as in `epsilon_of`.
  std::vector<double> epsilon;
  /// For each column of [X y]: its mean, or 0 without an intercept, and its centred sum of squares.
  ExtendedVector centre;
  Array squares;
  /// For each feature: its variance, intercept or not.
  Array variance;
  /// The features that are constant (with an intercept) or zero (without) to within rounding.
  std::vector<bool> constant;
  /// Whether some feature's centre is far greater than its spread.
  bool large_mean = false;
  /// The largest factor by which rounding a feature's centre to double inflates the centred
  /// column's norm. It exceeds 1 only for large integers that vary by less than the spacing of
  /// doubles.
  double rounding_inflation = 1;
};

/// A target's coefficients and the intercept that they imply, given the centres of [X y].
Solution solution_about(const ExtendedVector& centre, Index target, const ExtendedVector& coef);

}  // namespace gramfit::detail

// What solvers that never form X'X know about each column.
#pragma once

#include <vector>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// One pass over the data, which also checks every cell. "Centred" means about the weighted mean
/// with an intercept, and about zero without. Arrays over rows are padded.
struct Profile {
  Profile(const Dataset& data, bool fit_intercept, Team& team);

  /// out[v] = (X - centre)' vectors[v]
  void correlate(const Dataset& data, const Lines& vectors, const MutableLines& out,
                 Team& team) const;

  /// A target's coefficients, with the intercept that follows from them.
  [[nodiscard]] Solution solution(Index target, const ExtendedVector& coef, double rss) const;

  Index rows = 0;
  double weight = 0;
  Array weights;
  /// Empty unless rows of weight zero may hold NaN; then 0 for those and 1 for the rest.
  Array readable;

  /// For each column of [X y]: its mean, or 0 without an intercept, and its centred sum of squares.
  ExtendedVector centre;
  Array squares;
  /// For each feature: its variance, intercept or not.
  Array variance;
  /// The features that are constant (with an intercept) or zero (without) to within rounding.
  std::vector<bool> absent;
  /// Centred, and 0 in rows of weight zero.
  std::vector<Array> targets;
  /// The centred cross-products of the features with the first target.
  Array first_cross;
};

}  // namespace gramfit::detail

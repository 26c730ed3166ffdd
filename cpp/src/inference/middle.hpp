// The middle matrix of every sandwich: the covariance of the sum of the rows' scores.
#pragma once

#include <vector>

#include "inference/dependence.hpp"
#include "inference/regression_rows.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// With fewer effective rows or clusters, a test at 5% rejects a true null over 8% of the time.
inline constexpr double kEnoughUnits = 12;

struct Middle {
  /// With no small-sample factor. Under several ways of clustering it may be indefinite.
  Symmetric matrix;
  /// For each coordinate, the variance that rounding could have made.
  Array noise;

  // What the pass saw on the way.

  /// Where scores are not added by cluster: each row of leverage one, scaled to unit length.
  std::vector<Array> full_leverage_rows;
  /// For each of `Dependence::clusters`, the total leverage of each cluster.
  std::vector<Array> leverages;
  /// Whether a row has a leverage above 1 / `kEnoughUnits`.
  bool has_heavy_row = false;
  /// Whether one row makes nine tenths of the squared scores in some coordinate.
  bool has_dominant_row = false;
};

Middle middle_matrix(const RegressionRows& rows, const Dependence& dependence, ThreadPool& pool);

}  // namespace gramfit::detail

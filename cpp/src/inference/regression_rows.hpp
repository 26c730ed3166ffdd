// The rows of any linear estimator, as robust covariances need them.
#pragma once

#include <functional>
#include <span>

#include "support/range.hpp"

namespace gramfit::detail {

/// A leverage this close to one is one, to within rounding.
inline constexpr double kFullLeverage = 1 - 1e-10;

/// The regressors are in coordinates whose weighted cross-products are the identity. Under absorbed
/// effects they are net of those, and under instruments they are the projected ones.
struct RegressionRows {
  Index count;
  Index dimension;
  /// Writes padded vectors for up to `kBlockRows` rows, from any thread: their coordinates, their
  /// weights and, unless that is null, their residuals. All are finite, even where a weight is
  /// zero.
  std::function<void(Range rows, const MutableVectors& coordinates, double* weights,
                     double* residuals)>
      write;
  /// Some of the rows, which are listed in order. Their residuals are never asked for.
  std::function<RegressionRows(std::span<const Index> rows)> take;
};

}  // namespace gramfit::detail

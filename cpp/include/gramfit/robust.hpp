// Regression that resists wrong values of y: M-estimators, by iteratively reweighted moments.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gramfit/fit.hpp"
#include "gramfit/inference.hpp"

namespace gramfit {

/// The bisquare is not convex, and starts from Huber's fit at its default threshold.
enum class Loss : std::uint8_t { huber, bisquare };

struct RobustOptions {
  Loss loss = Loss::huber;
  /// In units of the scale. By default 1.345 or 4.685, which are 95% efficient for normal errors.
  std::optional<double> threshold = std::nullopt;
  bool fit_intercept = true;
  /// Stop once no residual moves by more than this fraction of the scale plus its own size.
  double tol = 1e-8;
  Index max_iter = 1000;
};

/// Throws the `InvalidInput` that a fit would, before any data is read.
void validate_robust(const RobustOptions& options);

struct RobustFit {
  /// Its sums of squares and its moments are under the data's own weights, outliers and all.
  Fit fit;
  /// For each target, the median absolute residual over 0.6745. It is zero if most rows are fitted
  /// exactly.
  std::vector<double> scales;
  /// For each target, the factor from 0 to 1 that the loss gave each row. It is NaN for a row of
  /// weight zero.
  std::vector<double> weights;
  /// With Huber's H1 covariance, and the scale as `sigma`. There is no F, and no likelihood.
  std::vector<Summary> summaries;
};

/// Minimises sum(w loss(r / scale)) for each target, renewing the scale at each step. In the
/// estimates, a row of weight 2 counts as two rows.
RobustFit fit_robust(const Data& data, const RobustOptions& options = {},
                     const Execution& execution = {});

}  // namespace gramfit

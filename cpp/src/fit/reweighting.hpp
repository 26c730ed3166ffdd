// One target's M-estimate, by iteratively reweighted least squares.
#pragma once

#include "data/dataset.hpp"
#include "gramfit/robust.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {

struct Reweighted {
  /// With its coefficients, `rss` and convergence.
  Solution model;
  double scale = 0;
  /// As in `RobustFit`.
  Array weights;
  /// What takes the place of sigma in the H1 covariance. NaN if the scale is zero.
  double dispersion = 0;
};

/// A least-squares fit that has its moments.
Fit solve_by_moments(const Dataset& data, bool fit_intercept, ThreadPool& pool);
const std::shared_ptr<const MomentsData>& sums_of(const Fit& fit);

/// `start` is what `solve_by_moments` gives for all the targets.
Reweighted reweight(const Dataset& data, const Fit& start, Index target,
                    const RobustOptions& options, ThreadPool& pool);

}  // namespace gramfit::detail

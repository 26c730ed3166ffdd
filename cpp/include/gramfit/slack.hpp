// Finding the bounds that a least-squares solution only touches.
#pragma once

#include <span>
#include <vector>

#include "gramfit/moments.hpp"

namespace gramfit {

/// The features along which a target's RSS has no slope at `coef`, to within rounding.
std::vector<Index> slack_features(const Moments& moments, Index target,
                                  std::span<const double> coef, bool fit_intercept);

}  // namespace gramfit

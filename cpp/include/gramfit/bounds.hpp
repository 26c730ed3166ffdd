// For inference under bounds: holding coefficients there, and finding bounds that are only touched.
#pragma once

#include <span>
#include <vector>

#include "gramfit/moments.hpp"

namespace gramfit {

/// The moments once each feature times its value is taken from every target. Those features become
/// zeros, so a fit or an `Inference` then covers the others.
Moments with_fixed_coefficients(const Moments& moments, std::span<const Index> features,
                                std::span<const double> values);

/// The features along which a target's RSS has no slope at `coef`, to within rounding.
std::vector<Index> slack_features(const Moments& moments, Index target,
                                  std::span<const double> coef, bool fit_intercept);

}  // namespace gramfit

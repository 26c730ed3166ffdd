// Holding some coefficients at given values, as a bound does.
#pragma once

#include <span>

#include "gramfit/moments.hpp"

namespace gramfit {

/// The moments once each feature times its value is taken from every target. Those features become
/// zeros, so a fit or an `Inference` then covers the others.
Moments with_fixed_coefficients(const Moments& moments, std::span<const Index> features,
                                std::span<const double> values);

}  // namespace gramfit

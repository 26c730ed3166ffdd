// Restoring the indicator that a categorical column's baseline level was left without.
#pragma once

#include <span>
#include <utility>

#include "gramfit/moments.hpp"

namespace gramfit {

/// For each (first, count), inserts before feature `first` the feature that is one less the sum of
/// the `count` features that start there. The runs must ascend and not overlap.
///
/// Reading all the levels gives the same moments, but more slowly, since they are collinear.
Moments with_baselines(const Moments& moments, std::span<const std::pair<Index, Index>> runs);

}  // namespace gramfit

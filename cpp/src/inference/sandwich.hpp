// Standard errors that allow for unequal variances, or for dependence within groups.
#pragma once

#include <span>

#include "inference/regression.hpp"

namespace gramfit::detail {

/// A target's summary under any covariance. `data` is what the regression was fitted to.
Summary robust_summary(const Regression& model, Index target, const Dataset& data,
                       Covariance covariance, std::span<const Index> groups, ThreadPool& pool);

}  // namespace gramfit::detail

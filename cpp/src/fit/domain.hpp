// Finding the rows whose predictions a fit determines.
#pragma once

#include "gramfit/fit.hpp"
#include "linalg/factor.hpp"

namespace gramfit::detail {

/// Adds to the domain of a fit that has moments any columns that may be rounding noise. `factor` is
/// that of its normal equations, or null.
void find_noise_columns(Fit& fit, const Options& options, const Factor* factor, ThreadPool& pool);

}  // namespace gramfit::detail

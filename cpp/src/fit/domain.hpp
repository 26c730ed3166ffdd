// Finding the rows whose predictions a fit determines.
#pragma once

#include "gramfit/fit.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Adds to the domain of a fit that has moments any columns that may be rounding noise.
void find_noise_columns(Fit& fit, const Options& options, ThreadPool& pool);

}  // namespace gramfit::detail

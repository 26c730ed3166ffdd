// Finding the rows whose predictions a fit determines.
#pragma once

#include <span>

#include "gramfit/fit.hpp"
#include "moments/statistics.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// For least squares, given combinations of the centred columns that are zero to within rounding,
/// or to within a weighted length of `slack`.
Domain domain_of(const Statistics& statistics, std::span<const Array> dependences,
                 double slack = 0);

/// Adds to the domain of a fit that has moments any columns that may be rounding noise.
void find_faint_columns(Fit& fit, const Options& options, ThreadPool& pool);

/// Each is up to one over its column's length, or zero if that is constant.
Array random_coefficients(const Statistics& statistics);

}  // namespace gramfit::detail

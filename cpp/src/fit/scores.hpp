// R², and what it is measured about.
#pragma once

#include "gramfit/fit.hpp"
#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// For a fit without an intercept: if its columns span a constant, takes the total sums of squares
/// about the means instead. `centred` is a problem of the same data with an intercept.
void centre_totals(Fit& fit, const Problem& centred, const Options& options, ThreadPool& pool);

/// Sets R² and adjusted R² from the sums of squares.
void set_scores(Fit& fit, bool fit_intercept);

}  // namespace gramfit::detail

// R², and what it is measured about.
#pragma once

#include "descent/view.hpp"
#include "gramfit/fit.hpp"
#include "support/team.hpp"

namespace gramfit::detail {

/// For a fit without an intercept: if its columns span a constant, takes the total sums of squares
/// about the means instead. `centred` is a view of the same data with an intercept.
void centre_totals(Fit& fit, const View& centred, const Options& options, Team& team);

/// Sets R² and adjusted R² from the sums of squares.
void set_scores(Fit& fit, bool fit_intercept);

}  // namespace gramfit::detail

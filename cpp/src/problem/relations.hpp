// The linear relations among the fitted rows' columns. A new row's prediction is estimable only if
// it satisfies them too.
#pragma once

#include <span>

#include "gramfit/fit.hpp"
#include "moments/statistics.hpp"

namespace gramfit::detail {

/// For least squares, given combinations of the centred columns that are zero to within rounding,
/// or to within a weighted norm of `slack`.
Domain domain_of(const Statistics& statistics, std::span<const Array> dependences,
                 double slack = 0);

/// Uniform within +-1 / the column's norm, or zero for a constant column.
Array random_coefficients(const Statistics& statistics);

/// The columns that vary, and whose ridge is under this fraction of their squares. Only they can
/// make up a direction of less curvature than that.
std::vector<Index> weakly_penalised(const Statistics& statistics, const Penalty& penalty,
                                    double fraction);

}  // namespace gramfit::detail

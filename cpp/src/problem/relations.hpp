// The linear relations that the fitted rows obey, which a new row must obey to be predicted.
#pragma once

#include <span>

#include "gramfit/fit.hpp"
#include "moments/statistics.hpp"

namespace gramfit::detail {

/// For least squares, given combinations of the centred columns that are zero to within rounding,
/// or to within a weighted length of `slack`.
Domain domain_of(const Statistics& statistics, std::span<const Array> dependences,
                 double slack = 0);

/// Each is up to one over its column's length, or zero if that is constant.
Array random_coefficients(const Statistics& statistics);

}  // namespace gramfit::detail

// A row's error when left out is its residual over one less its leverage. In the coordinates z of a
// tridiagonal form T, both are products z' inverse(T) v, which cost O(size) for each alpha.
#pragma once

#include "selection/tally.hpp"

namespace gramfit::detail {

/// Each takes a run of alphas, and leaves out the rows whose leverage is too near one.
RowErrors errors_of_tall(const LeaveOneOut& job, std::span<const double> alphas);
RowErrors errors_of_wide(const LeaveOneOut& job, std::span<const double> alphas);

}  // namespace gramfit::detail

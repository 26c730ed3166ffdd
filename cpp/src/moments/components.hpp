// Detecting principal components that are only rounding noise.
#pragma once

#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// When X holds the principal components of dependent columns, its last columns are rounding noise.
/// Their size alone does not distinguish them from columns in tiny units, so they must also follow
/// columns that are centred and orthogonal, and have no significant effect on y. Returns the first
/// such column, or the number of features if there is none.
Index first_null_component(const MomentsData& centred);

/// A coefficient within this many standard errors of zero is not significant.
inline constexpr double kCriticalT = 6;

}  // namespace gramfit::detail

// Recognising the principal components that are only rounding.
#pragma once

#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// The principal components of dependent columns end in some that are zero but for rounding. Size
/// alone does not tell those from columns in tiny units. They also follow columns that are centred
/// and orthogonal, and explain nothing. Gives the first, or the number of features if there is
/// none.
Index first_null_component(const MomentsData& centred);

/// A coefficient within this many standard errors of zero may be chance.
inline constexpr double kChance = 6;

}  // namespace gramfit::detail

// Working sets that copy their columns out of the data, and whose state is the residuals.
#pragma once

#include "data/profile.hpp"
#include "descent/view.hpp"

namespace gramfit::detail {

std::unique_ptr<WorkingSet> residual_set(const Dataset& data, const Profile& profile, Index target,
                                         Team& team);

}  // namespace gramfit::detail

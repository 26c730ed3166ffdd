// Working sets that copy their columns out of the data, and whose state is the residuals.
#pragma once

#include "moments/profile.hpp"
#include "problem/problem.hpp"

namespace gramfit::detail {

std::unique_ptr<WorkingSet> residual_set(const Dataset& data, const Profile& profile, Index target,
                                         ThreadPool& pool);

}  // namespace gramfit::detail

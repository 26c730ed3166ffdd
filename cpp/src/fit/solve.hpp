// Carrying out the plans for one fit.
#pragma once

#include <memory>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/moments_data.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {

class Dual;

/// Options must have been checked. Each gives a finished fit, with its scores. `made`, if set, is a
/// dual of the same data and model at no larger an alpha, and spares making another.
Fit solve(const Dataset& data, const Options& options, ThreadPool& pool, Dual* made = nullptr);
Fit solve(const std::shared_ptr<const MomentsData>& sums, const Options& options, ThreadPool& pool);
Fit solve(const ChunkSource& source, const Options& options, ThreadPool& pool);

/// From moments that were accumulated in a known precision, which may prove too low.
Attempt<Fit> attempt(const std::shared_ptr<const MomentsData>& sums, Precision precision,
                     const Options& options, ThreadPool& pool);

}  // namespace gramfit::detail

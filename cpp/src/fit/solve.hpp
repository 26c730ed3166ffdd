// Choosing a problem and a solver for the data, by their costs.
#pragma once

#include <memory>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// Options must have been checked. Each gives a finished fit, with its scores.
Fit solve(const Dataset& data, const Options& options, ThreadPool& pool);
Fit solve(const std::shared_ptr<const MomentsData>& sums, const Options& options, ThreadPool& pool);
Fit solve(const ChunkSource& source, const Options& options, ThreadPool& pool);

/// Whether forming the moments is cheaper than this many passes over the data.
bool prefers_moments(const Dataset& data, double passes, ThreadPool& pool);

/// A path reads all columns about this often, counting its work on the columns in use.
inline constexpr double kPassesOfPath = 150;

}  // namespace gramfit::detail

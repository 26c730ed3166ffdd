// Choosing a view and a solver for the data, by their costs.
#pragma once

#include <memory>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/sums.hpp"

namespace gramfit::detail {

/// Options must have been checked. Each gives a finished fit, with its scores.
Fit solve(const Dataset& data, const Options& options, Team& team);
Fit solve(const std::shared_ptr<const Sums>& sums, const Options& options, Team& team);
Fit solve(const ChunkSource& source, const Options& options, Team& team);

/// Whether forming the moments is cheaper than this many passes over the data.
bool prefers_moments(const Dataset& data, double passes, Team& team);

/// A path reads all columns about this often, counting its work on the columns in use.
inline constexpr double kPassesOfPath = 150;

}  // namespace gramfit::detail

// Ridge's exact leave-one-out errors, for many alphas from one decomposition.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// Weighted sums over the rows.
struct ErrorSums {
  /// Of each target's squared error.
  std::vector<double> of_targets;
  /// Of the square of their total.
  double squared_total = 0;
};

/// Errors are measured in `unit`s, which keeps their fourth powers in range. `sums` is of all the
/// rows, for tall data, or else null.
std::vector<ErrorSums> leave_one_out(const Dataset& data, const MomentsData* sums,
                                     const Options& options, std::span<const double> alphas,
                                     double unit, ThreadPool& pool);

}  // namespace gramfit::detail

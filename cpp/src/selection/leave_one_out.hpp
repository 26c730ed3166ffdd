// Ridge's exact leave-one-out errors, for many alphas from one decomposition.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/moments_data.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {

/// Weighted sums over the rows.
struct ErrorSums {
  /// Of each target's squared error.
  std::vector<double> of_targets;
  /// Of the square of their total.
  double squared_total = 0;
  /// The rows that are not yet counted, because their leverage is too near one.
  std::vector<Index> high_leverage = {};
};

struct LeaveOneOut {
  const Dataset& data;
  /// Of all the rows, for tall data, or else null.
  const MomentsData* sums;
  Precision precision;
  /// Ridge, with each column's penalty weight as its factor.
  const Options& options;
  /// Errors are measured in this unit, which keeps their fourth powers in range.
  double unit;
  ThreadPool& pool;
};

/// The sums for each alpha.
Attempt<std::vector<ErrorSums>> leave_one_out(const LeaveOneOut& job,
                                              std::span<const double> alphas);

}  // namespace gramfit::detail

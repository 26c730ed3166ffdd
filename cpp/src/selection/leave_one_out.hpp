// Ridge's exact leave-one-out errors, for many alphas from one decomposition.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/moments_data.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {

class Dual;

/// Weighted sums over the rows.
struct ErrorSums {
  /// Of each target's squared error. NaN where the targets were pooled.
  std::vector<double> of_targets;
  /// For each choice, of its targets' total, and of that total's square.
  std::vector<double> totals;
  std::vector<double> squared_totals;
  /// If they are kept: for each row, each target's error.
  std::vector<double> of_rows = {};
  /// The rows that are not yet counted, because their leverage is too near one.
  std::vector<Index> high_leverage = {};
};

struct LeaveOneOut {
  const Dataset& data;
  /// Of all the rows, for tall data, or else null.
  const MomentsData* sums;
  /// For wide data, at the alpha of `options`, or else null.
  Dual* dual;
  Precision precision;
  /// Ridge at the least alpha, with each column's penalty weight as its factor.
  const Options& options;
  /// Errors are measured in this unit, which keeps their fourth powers in range.
  double unit;
  /// One, which all the targets share, or one for each.
  Index choices;
  bool keeps_rows;
  /// Whether the total over all the targets is enough.
  bool may_pool;
  ThreadPool& pool;
};

/// The sums for each alpha.
Attempt<std::vector<ErrorSums>> leave_one_out(const LeaveOneOut& job,
                                              std::span<const double> alphas);

}  // namespace gramfit::detail

// A square root of the inverse of the dual system, for rows whose products need double-double.
#pragma once

#include <optional>

#include "selection/leave_one_out.hpp"
#include "solvers/dual.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

/// W'W y is the residuals of y over alpha. Worked out in double-double, W serves in double.
struct RowWhitening {
  /// The rows of W, padded to whole blocks.
  VectorBuffer basis;
  /// For each target, W y.
  VectorBuffer targets;
  /// The length of each column of W before the intercept and the border were projected out.
  Array lengths;
};

/// Empty if the system is singular even in double-double.
std::optional<RowWhitening> whiten_rows(Dual& dual, double alpha, const LeaveOneOut& job);

}  // namespace gramfit::detail

// The accuracy ladder: reading the data as cheaply as a direct solve allows.
#pragma once

#include <memory>
#include <optional>

#include "data/dataset.hpp"
#include "direct/normal.hpp"

namespace gramfit::detail {

struct Measurement {
  std::shared_ptr<const Sums> sums;
  /// Set where judging the sums took solving them.
  std::optional<Coefficients> coefficients;
};

/// Sums of these rows that are accurate enough for the model in `options`.
///
/// 1. One pass in double. This serves when the scaled system is well conditioned.
/// 2. If a least-squares fit is then nearly exact, a pass over its residuals restores the digits
///    of its residual sum of squares.
/// 3. Otherwise, and for data so small that the cost cannot be felt, a pass in double-double.
///
/// Sums that are good enough for least squares stay so when merged with others of their kind.
Measurement measure(const Dataset& data, Range rows, const Options& options, Team& team);

}  // namespace gramfit::detail

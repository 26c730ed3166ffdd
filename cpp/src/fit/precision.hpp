// The accuracy ladder: reading the data as cheaply as a direct solve allows.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "data/dataset.hpp"
#include "solvers/normal_equations.hpp"

namespace gramfit::detail {

struct Measurement {
  std::shared_ptr<const MomentsData> sums;
  /// Set where judging the sums took solving them.
  std::optional<Coefficients> coefficients;
};

/// MomentsData of these rows that are accurate enough for the model in `options`.
///
/// 1. One pass in double. This serves when the scaled system is well conditioned.
/// 2. If the fit is then nearly exact, a pass over its residuals restores the digits
///    of its residual sum of squares.
/// 3. Otherwise, and for data so small that the cost cannot be felt, a pass in double-double.
///
/// MomentsData that are good enough for least squares stay so when merged with others of their
/// kind.
Measurement measure(const Dataset& data, Range rows, const Options& options, ThreadPool& pool);

/// Whether sums in double leave a target's residual sum of squares with fewer than ten digits.
bool is_nearly_exact(const MomentsData& sums, const Fit& fit);

/// Adjusts each target's sum of squares, by no more than its rounding error, so that the sums give
/// the true residual sum of squares at these coefficients. False if that is so small that the
/// rounding of least-squares coefficients would show in it.
bool restore_residuals(const Dataset& data, Range rows, std::span<const ExtendedVector> coefs,
                       MomentsData& sums, ThreadPool& pool);

}  // namespace gramfit::detail

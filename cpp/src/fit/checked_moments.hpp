// Accumulating moments, and finding whether their precision is enough for a direct solve.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "data/dataset.hpp"
#include "solvers/normal_equations.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {

struct CheckedMoments {
  std::shared_ptr<const MomentsData> sums;
  /// Set where judging the sums took solving them.
  std::optional<Coefficients> coefficients;
};

/// Moments in double keep ten digits down to this scaled eigenvalue, and coefficients keep all once
/// the moments are corrected along the residuals.
inline constexpr double kLeastCorrectedEigenvalue = 1e-5;

/// Standard precision is accepted if the scaled normal equations are well conditioned, or if a
/// second pass can correct the few directions whose eigenvalues are below `floor`. Where the fit is
/// nearly exact, a pass over the residuals restores the digits of their sum of squares. Moments
/// that are accepted for least squares stay as accurate when merged with others that are.
Attempt<CheckedMoments> checked_moments(const Dataset& data, Range rows, Precision precision,
                                        const Options& options, ThreadPool& pool,
                                        double floor = kLeastCorrectedEigenvalue);

/// In as much precision as least squares needs, which is enough for any fit.
std::shared_ptr<const MomentsData> accurate_moments(const Dataset& data, Range rows,
                                                    ThreadPool& pool);

/// The same for all rows, where the indicators of some `categories` sum to one. Being collinear,
/// they would be read in extended precision, so the first of each is derived from the others.
Moments moments_by_baselines(const Dataset& data, std::span<const Category> categories,
                             ThreadPool& pool);

/// Whether sums in double leave a target's residual sum of squares with fewer than ten digits.
bool is_nearly_exact(const MomentsData& sums, const Fit& fit);

/// Adjusts each target's sum of squares, by no more than its rounding error, so that the sums give
/// the true residual sum of squares at these coefficients. False if that is so small that the
/// rounding of least-squares coefficients would show in it.
bool restore_residuals(const Dataset& data, Range rows, std::span<const ExtendedVector> coefs,
                       MomentsData& sums, ThreadPool& pool);

}  // namespace gramfit::detail

// Least squares and ridge with a category of many levels. Its block of the normal equations is
// diagonal, so block elimination leaves only the Schur complement of the other columns to factor.
#pragma once

#include "gramfit/fit.hpp"
#include "moments/level_moments.hpp"
#include "support/attempt.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// The moments of the rest once each level's coefficient, under the given ridge, is at its best.
///
/// A level of weight n and ridge r takes n / (n + r) of its rows' mean residual. What stays is the
/// variation within levels, and each level's means as one row of weight n r / (n + r). An empty
/// `ridge` is zero.
MomentsData schur_complement(const LevelMoments& moments, std::span<const double> ridge,
                             ThreadPool& pool);

/// Gives up if `precision`, in which the moments were taken, is too low.
Attempt<Fit> solve_by_elimination(const LevelMoments& moments, Precision precision,
                                  const Options& options, ThreadPool& pool);

}  // namespace gramfit::detail

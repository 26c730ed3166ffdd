// The constants that were tuned to a machine. They choose among methods, and never set an accuracy.
// Times are rough, in nanoseconds, and depend on shapes alone, so a choice is the same everywhere.
#pragma once

#include "gramfit/views.hpp"

namespace gramfit::detail::tuning {

// The plan.

/// Up to this many columns the moments are cheap for any number of rows.
inline constexpr Index kFewColumns = 100;
/// Up to this many products, accumulating in double-double costs too little to notice.
inline constexpr Index kFewProducts = 500'000;
/// With no more than this fraction of nonzeros, and so many columns, it is as cheap as double.
inline constexpr double kFewNonzeros = 0.3;
inline constexpr Index kColumnsToPassOverZeros = 40;
/// A pilot is for data of so many times its rows, and of so many products.
inline constexpr Index kRowsPerPilotRow = 16;
inline constexpr double kWorthAPilot = 2.5e7;
/// Moments that take less than this are always worth having.
inline constexpr double kCheapMoments = 5e5;
/// A direct solve that takes less than this, or than so many iterations, is never put off.
inline constexpr double kCheapSolve = 1e7;
inline constexpr double kFewestIterations = 30;
/// What an iterative fit may spend on finding the exact rank.
inline constexpr double kRankBudget = 2e8;
/// How many passes over all columns a lasso, any other descent and a path are worth.
inline constexpr double kPassesOfLasso = 5;
inline constexpr double kPassesOfDescent = 100;
inline constexpr double kPassesOfPath = 150;
/// The most passes that the moments may cost, for descent to turn to them once many columns are in
/// use.
inline constexpr double kPassesOfFallback = 1000;

/// A category of this many levels is eliminated, unless other categories have more than
/// `kLevelsBesideEliminated` in all.
inline constexpr Index kLevelsToEliminate = 200;
inline constexpr Index kLevelsBesideEliminated = 500;
/// Beyond this many columns, indicators that are not eliminated are copied to a sparse matrix.
inline constexpr Index kColumnsToCompress = 1500;

// Linear algebra.

/// Of one multiplication and addition in the product kernel.
inline constexpr double kMultiplyAdd = 0.01;
/// Of reading one dense cell from memory, and of storing one cell of a Gram matrix.
inline constexpr double kDenseCell = 0.16;
inline constexpr double kGramCell = 8;

constexpr double cholesky_time(double size) { return kMultiplyAdd * size * size * size / 2; }
constexpr double triangular_solves_time(double size) { return size * (10 + 0.06 * size); }

// Coordinate descent.

/// A column joins the working set once its correlation may reach this fraction of its penalty.
inline constexpr double kScreeningMargin = 0.9;
/// While violating columns wait to join, solve only to this fraction of their KKT error.
inline constexpr double kInnerTolerance = 0.3;
/// Continuation is for alphas this far below the largest that matters. Its alphas fall by a fixed
/// factor, and are solved loosely.
inline constexpr double kContinuationRatio = 60;
inline constexpr double kContinuationFactor = 4;
inline constexpr double kContinuationTolerance = 0.01;
/// A sweep that leaves more than this fraction of the error starts Anderson acceleration.
inline constexpr double kSlowSweep = 0.25;
/// Iterating to the end takes at least about this many sweeps.
inline constexpr double kFewestSweeps = 15;
/// No caller notices this much time.
inline constexpr double kInstant = 30'000;
/// From this many columns, a path on the moments is divided between two threads.
inline constexpr Index kColumnsForTwoThreads = 150;
/// Up to this many columns, all of tall data's candidates join the working set at once.
inline constexpr Index kColumnsJoiningAtOnce = 500;

}  // namespace gramfit::detail::tuning

// How a fit, a path or a search is computed. Results report it, and `Options` can force it.
#pragma once

#include <cstdint>

namespace gramfit {

/// The form in which the solver sees the data.
enum class Route : std::uint8_t {
  /// The cross-products of all columns, from one pass.
  moments,
  /// The cross-products of only the columns in use, for a lasso on tall dense data.
  working_set,
  /// The columns themselves, centred as they are read.
  columns,
  /// The cross-products of the rows, for least squares and ridge on wide data.
  dual,
  /// One pass over a `ChunkSource` for each step.
  chunks,
  /// Sums for each level of the largest category, which a direct solve eliminates.
  levels,
};

enum class Solver : std::uint8_t {
  automatic,
  /// The summation formulas, for one predictor.
  summation,
  /// The normal equations, or their dual when there are more columns than rows.
  cholesky,
  gradient_descent,
  coordinate_descent,
  /// For large sparse least squares and ridge.
  conjugate_gradient,
};

enum class Precision : std::uint8_t {
  /// Double.
  standard,
  /// Double-double, of about 32 digits.
  extended,
};

struct Plan {
  Route route = Route::moments;
  Solver solver = Solver::automatic;
  Precision precision = Precision::standard;

  bool operator==(const Plan&) const = default;
};

}  // namespace gramfit

// The rounding error in each column's input values.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "data/dataset.hpp"

namespace gramfit::detail {

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

/// Text files hold 15 significant digits. This is the largest relative size of a unit in the last.
inline constexpr double kLastDigit = 1e-14;

/// Whether a column's variation about its mean is within rounding error. Exact integers have none,
/// however large they are, so only the error of the sums is allowed for.
inline bool is_constant(double squares, double mean, double weight, double epsilon) {
  const double digit = kLastDigit * std::abs(mean);
  const double noise = epsilon == kExact ? std::min(digit, 1e-10) : digit;
  return squares <= weight * noise * noise;
}

/// The relative rounding error assumed for cells of a given machine epsilon: half a unit in the
/// last place of their type, or of a text file if that is more.
inline double rounding_error(double epsilon) {
  return epsilon == kExact ? 0 : std::max(epsilon, kLastDigit) / 2;
}

/// A shift within a few deviations of a column's centre, whose subtraction is seldom rounded, which
/// halves the cost of double-double products. It has few digits, and so leaves exact every cell
/// beyond half of it. It is zero where that is near enough, so that zeros stay.
inline double exact_shift(double centre, double deviation) {
  if (3 * deviation >= std::abs(centre)) return 0;
  if (!(deviation > 1e-3 * std::abs(centre))) return centre;  // Sterbenz's lemma
  const double unit = std::ldexp(1.0, std::ilogb(deviation) - 1);
  return std::round((centre - std::copysign(1.5 * deviation, centre)) / unit) * unit;
}

/// As `Matrix::epsilon`, for X or y, except that doubles are exact if every observation in these
/// rows is a whole number. Only columns whose `means` are large enough for that to matter are read.
std::vector<double> epsilon_of(const Matrix& matrix, const double* means, const Dataset& data,
                               Range rows);

/// The fraction of a column's length that is not due to its largest value, if that is a huge one
/// such as a code for a gap, or else 1. A fit absorbs the rounding of such a value, since it is the
/// same in every row that holds it.
double fraction_without_sentinel(const Dataset& data, Index column, Range rows);

}  // namespace gramfit::detail

// How finely each column's cells were rounded.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "data/dataset.hpp"

namespace gramfit::detail {

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

/// Files hold 15 significant digits. This is the most that a step in the last is worth.
inline constexpr double kLastDigit = 1e-14;

/// Whether a column's centred squares are no more than a last-digit wobble about its mean.
/// Exact integers step by one however large they are, so only the sums' own error is allowed them.
inline bool is_constant(double squares, double mean, double weight, double epsilon) {
  const double digit = kLastDigit * std::abs(mean);
  const double wobble = epsilon == kExact ? std::min(digit, 1e-10) : digit;
  return squares <= weight * wobble * wobble;
}

/// The relative error taken to be rounding in cells of a given machine epsilon: half a step in the
/// last digit of their type, or of a file if that is more.
inline double rounding_error(double epsilon) {
  return epsilon == kExact ? 0 : std::max(epsilon, kLastDigit) / 2;
}

/// As `Matrix::epsilon`, for X or y, except that doubles are exact if every observation in these
/// rows is a whole number. Only columns whose `means` are large enough for that to matter are read.
std::vector<double> epsilon_of(const Matrix& matrix, const double* means, const Dataset& data,
                               Range rows);

}  // namespace gramfit::detail

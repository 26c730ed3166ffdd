// 64-bit integers, which have more digits than a double.
#pragma once

#include <cmath>

#include "gramfit/views.hpp"

namespace gramfit::detail {

/// Every integer of up to this many bits is a double.
inline constexpr int kDoubleBits = 53;
/// With more bits than this, rounding an integer's product with a coefficient can cost a millionth
/// of what a step of one is worth.
inline constexpr int kLargeBits = 32;
inline constexpr auto kLarge = static_cast<double>(Index{1} << kLargeBits);

/// The epsilon of cells that were never rounded.
inline constexpr double kExact = 0;

inline bool is_long_integer(Element element) {
  return element == Element::i64 || element == Element::u64;
}

/// Whether there are integers between a shift and the next double. It may then lie further from a
/// column's mean than the cells do, and leave even a constant column with squares.
inline bool is_coarse(double shift) { return std::abs(shift) >= 0x1p53; }

/// The integer less the nearest double.
template <class T>
double remainder_of(T cell) {
  const double upper = static_cast<double>(cell >> 32) * 0x1p32;
  const auto lower = static_cast<double>(cell & 0xFFFF'FFFF);
  return lower - ((upper + lower) - upper);
}

}  // namespace gramfit::detail

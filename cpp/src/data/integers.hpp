// 64-bit integers, which have more digits than a double.
#pragma once

#include <cmath>

#include "gramfit/views.hpp"

namespace gramfit::detail {

/// Every integer of up to this many bits is a double.
inline constexpr int kDoubleBits = 53;
/// Beyond this many bits, the rounding error of x b can exceed 1e-6 |b|: a millionth of the effect
/// of adding 1 to the integer x.
inline constexpr int kLargeBits = 32;
inline constexpr auto kLarge = static_cast<double>(Index{1} << kLargeBits);

/// The epsilon of cells that were never rounded.
inline constexpr double kExact = 0;

inline bool is_long_integer(Element element) {
  return element == Element::i64 || element == Element::u64;
}

/// Whether doubles near this shift are more than 1 apart. The shift may then be further from an
/// integer column's mean than the cells are, so even a constant column has non-zero shifted
/// squares.
inline bool is_coarse(double shift) { return std::abs(shift) >= 0x1p53; }

/// The integer minus the nearest double.
template <class T>
double remainder_of(T cell) {
  const double upper = static_cast<double>(cell >> 32) * 0x1p32;
  const auto lower = static_cast<double>(cell & 0xFFFF'FFFF);
  return lower - ((upper + lower) - upper);
}

}  // namespace gramfit::detail

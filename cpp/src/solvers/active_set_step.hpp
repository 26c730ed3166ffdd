// The step of an active-set method, in double or in double-double.
#pragma once

#include <span>

#include "support/extended.hpp"

namespace gramfit::detail {

/// Moves `coef` along the Newton `step` for its support, but only until the first coefficient would
/// leave the side of zero given by its sign. That one becomes exactly zero. A sign of zero leaves a
/// coefficient free. Returns the fraction of the step taken.
template <class Real>
Real take_active_set_step(std::span<Real> coef, std::span<const Real> step,
                          std::span<const double> signs) {
  const auto rounded = [](Extended value) { return value.high; };
  Real fraction = 1;
  Index blocking = -1;
  for (Index i = 0; i < std::ssize(coef); ++i) {
    if (!(rounded(step[i]) * signs[i] < 0)) continue;
    if (const Real to_zero = -coef[i] / step[i]; rounded(to_zero) < rounded(fraction)) {
      fraction = to_zero;
      blocking = i;
    }
  }
  for (Index i = 0; i < std::ssize(coef); ++i) {
    coef[i] += fraction * step[i];
    if (i == blocking || rounded(coef[i]) * signs[i] < 0) coef[i] = 0;
  }
  return fraction;
}

}  // namespace gramfit::detail

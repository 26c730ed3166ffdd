// The step of an active-set method, in double or in double-double.
#pragma once

#include <cmath>
#include <span>

#include "penalty/penalty.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// Moves `coef` along the Newton `step` for its support, but only until the first coefficient would
/// leave its smooth piece of the penalty. That one becomes exactly the piece's end. Returns the
/// fraction of the step taken.
template <class Real>
Real take_active_set_step(std::span<Real> coef, std::span<const Real> step,
                          std::span<const Interval> pieces) {
  const auto rounded = [](Extended value) { return value.high; };
  const auto end = [&](Index i) {
    return rounded(step[i]) > 0 ? pieces[i].upper : pieces[i].lower;
  };
  const auto may_stop = [&](Index i, Real at) {
    return !pieces[i].surrounds(rounded(at)) && rounded(step[i]) != 0 && std::isfinite(end(i));
  };
  Real fraction = 1;
  Index blocking = -1;
  for (Index i = 0; i < std::ssize(coef); ++i) {
    if (!may_stop(i, coef[i] + step[i])) continue;
    if (const Real to_end = (Real(end(i)) - coef[i]) / step[i];
        rounded(to_end) < rounded(fraction)) {
      fraction = to_end;
      blocking = i;
    }
  }
  for (Index i = 0; i < std::ssize(coef); ++i) {
    coef[i] += fraction * step[i];
    if (i != blocking && !may_stop(i, coef[i])) continue;
    const bool beyond = (rounded(coef[i] - Real(end(i))) > 0) == (rounded(step[i]) > 0);
    if (i == blocking || beyond) coef[i] = end(i);
  }
  return fraction;
}

}  // namespace gramfit::detail

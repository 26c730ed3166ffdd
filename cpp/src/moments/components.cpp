#include "moments/components.hpp"

#include <algorithm>
#include <cmath>

#include "data/rounding.hpp"

namespace gramfit::detail {
namespace {

/// Whether a column is orthogonal to a constant, and to those before it.
bool is_component(const MomentsData& sums, Index j, double accuracy) {
  const double length = std::sqrt(sums.xx(j, j).high);
  for (Index k = 0; k < j; ++k) {
    if (std::abs(sums.xx(j, k).high) > accuracy * length * std::sqrt(sums.xx(k, k).high))
      return false;
  }
  return length > 0 &&
         std::abs(sums.mean.high[j]) * std::sqrt(sums.weight.high) <= accuracy * length;
}

/// Whether a column adds significantly to the first `count`, which are orthogonal.
bool explains(const MomentsData& sums, Index j, Index count, Index target) {
  const Array& cross = sums.xy[target].high;
  double xx = sums.xx(j, j).high;
  double xy = cross[j];
  double yy = sums.yy.high[target];
  for (Index k = 0; k < count; ++k) {
    const double squares = sums.xx(k, k).high;
    xx -= sums.xx(j, k).high / squares * sums.xx(j, k).high;
    xy -= sums.xx(j, k).high / squares * cross[k];
    yy -= cross[k] / squares * cross[k];
  }
  const double gain = xx > 0 ? xy / xx * xy : 0;
  const auto dof = static_cast<double>(std::max<Index>(sums.rows - count - 2, 1));
  return gain > kCriticalT * kCriticalT * (yy - gain) / dof && gain > 1e-14 * sums.yy.high[target];
}

}  // namespace

Index first_null_component(const MomentsData& centred) {
  const Index p = centred.features();
  if (p == 0) return 0;
  const bool single = centred.epsilon[0] > kEpsilon;
  const double noise = (single ? 1e-12 : 1e-26) * centred.xx(0, 0).high;
  const auto is_tiny = [&](Index j) {
    const double mean = centred.mean.high[j];
    return centred.xx(j, j).high + centred.weight.high * mean * mean < noise;
  };
  Index first = p;
  while (first > 1 && is_tiny(first - 1)) --first;
  if (first == p) return p;
  const double accuracy = single ? 1e-3 : 1e-7;
  for (Index j = 0; j < first; ++j) {
    if (!is_component(centred, j, accuracy)) return p;
  }
  // One centred column is no sign of anything, unless the next is orthogonal to it.
  const double lengths = std::sqrt(centred.xx(0, 0).high) * std::sqrt(centred.xx(1, 1).high);
  if (first == 1 && std::abs(centred.xx(1, 0).high) > accuracy * lengths) return p;
  for (Index j = first; j < p; ++j) {
    for (Index t = 0; t < centred.targets(); ++t) {
      if (explains(centred, j, first, t)) return p;
    }
  }
  return first;
}

}  // namespace gramfit::detail

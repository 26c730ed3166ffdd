// Dot product and axpy for vectors of any length, in double and double-double.
#pragma once

#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

GRAMFIT_INLINE double dot(const double* a, const double* b, Index length) {
  constexpr Index kChains = 4;
  Vec sums[kChains] = {};
  Index done = 0;
  for (; done + kChains * kLanes <= length; done += kChains * kLanes) {
    GRAMFIT_UNROLL
    for (Index c = 0; c < kChains; ++c) {
      sums[c] = multiply_add(load(a + done + c * kLanes), load(b + done + c * kLanes), sums[c]);
    }
  }
  Vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  each_register(length - done, [&](Index k, Index count) {
    sum = multiply_add(load_first(a + done + k, count), load_first(b + done + k, count), sum);
  });
  return lane_sums<1>(&sum)[0];
}

GRAMFIT_INLINE void add_scaled(double* out, double factor, const double* a, Index length) {
  each_register(length, [&](Index k, Index count) {
    const Vec sum =
        multiply_add(splat(factor), load_first(a + k, count), load_first(out + k, count));
    store_first(out + k, sum, count);
  });
}

GRAMFIT_INLINE Wide load_wide(Pair<const double*> from, Index k, Index count) {
  return {load_first(from.high + k, count),
          from.low != nullptr ? load_first(from.low + k, count) : Vec{}};
}

/// For a low part that is smaller than the high one.
GRAMFIT_INLINE Wide normalised(Wide value) {
  const Vec high = value.high + value.low;
  return {high, value.low - (high - value.high)};
}

/// Renormalising only now and then keeps the chain of dependent additions short.
inline Pair<double> dot_extended(Pair<const double*> a, Pair<const double*> b, Index length) {
  constexpr Index kRun = Index{8} * kLanes;
  Wide sum{};
  for (Index first = 0; first < length; first += kRun) {
    Wide run{};
    each_register(lesser(kRun, length - first), [&](Index k, Index count) {
      const Wide term = times(load_wide(a, first + k, count), load_wide(b, first + k, count));
      const Wide total = exact_sum(run.high, term.high);
      run = {total.high, run.low + (total.low + term.low)};
    });
    sum = plus(sum, run);
  }
  const Wide total = plus(lane_sums<1>(&sum), Wide{});
  return {total.high[0], total.low[0]};
}

inline void add_scaled_extended(Pair<double*> out, Pair<double> factor, Pair<const double*> a,
                                Index length) {
  const Wide scale{splat(factor.high), splat(factor.low)};
  each_register(length, [&](Index k, Index count) {
    const Wide sum =
        plus(load_wide({out.high, out.low}, k, count), times(scale, load_wide(a, k, count)));
    store_first(out.high + k, sum.high, count);
    store_first(out.low + k, sum.low, count);
  });
}

}  // namespace
}  // namespace gramfit::detail

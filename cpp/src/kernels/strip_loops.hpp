// The loops of strips.hpp: sums of outer products, a register tile at a time.
#pragma once

#include "kernels/simd.hpp"
#include "kernels/strips.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kStripRows = kRegisters / 4;
constexpr Index kStripRegisters = 3;

/// For each element it also prefetches `ahead`, which moves on by `step`.
__attribute__((noinline)) inline void strip_tile(const StripProduct& job, Index i, Index j,
                                                 const double* ahead, Index step) {
  /// A sum in registers takes only so many terms, which keeps it accurate.
  constexpr Index kRun = 128;
  const auto place = [&](Index vector) {
    return vector / kPadding * job.strip_stride + vector % kPadding;
  };
  const double* a = job.a + place(i);
  const double* b[kStripRegisters];
  for (Index v = 0; v < kStripRegisters; ++v) b[v] = job.b + place(j + v * kLanes);
  const Index stride = job.out.stride;
  double* out = job.out.high + i * stride + j;
  const Index rows = lesser(kStripRows, job.out.count - i);
  const auto width = [&](Index row) { return lesser(job.b_count, i + row + job.diagonal + 1) - j; };
  for (Index row = 0; row < rows; ++row) {
    for (Index v = 0; v < kStripRegisters; ++v) prefetch(out, row * stride + v * kLanes);
  }
  Vec totals[kStripRows][kStripRegisters] = {};
  for (Index first = 0; first < job.length; first += kRun) {
    Vec sums[kStripRows][kStripRegisters] = {};
    const Index end = lesser(first + kRun, job.length) * kPadding;
    for (Index k = first * kPadding; k < end; k += kPadding) {
      prefetch(ahead, 0);
      ahead += step;
      Vec right[kStripRegisters];
      GRAMFIT_UNROLL
      for (Index v = 0; v < kStripRegisters; ++v) right[v] = load(b[v] + k);
      GRAMFIT_UNROLL
      for (Index row = 0; row < kStripRows; ++row) {
        const Vec left = splat(a[k + row]);
        GRAMFIT_UNROLL
        for (Index v = 0; v < kStripRegisters; ++v)
          sums[row][v] = multiply_add(left, right[v], sums[row][v]);
      }
    }
    GRAMFIT_UNROLL
    for (Index row = 0; row < kStripRows; ++row) {
      GRAMFIT_UNROLL
      for (Index v = 0; v < kStripRegisters; ++v) totals[row][v] += sums[row][v];
    }
  }
  for (Index row = 0; row < rows; ++row) {
    for (Index v = 0; v < kStripRegisters; ++v) {
      const Index count = lesser(width(row) - v * kLanes, kLanes);
      if (count <= 0) break;
      double* cells = out + row * stride + v * kLanes;
      store_first(cells, multiply_add(splat(job.sign), totals[row][v], load_first(cells, count)),
                  count);
    }
  }
}

/// A strip of a stays in the first-level cache, while b streams from the second.
inline void multiply_strips(const StripProduct& job) {
  for (Index i = 0; i < job.out.count; i += kStripRows) {
    const Index end = lesser(job.b_count, i + kStripRows + job.diagonal);
    // The tiles share the prefetching of the next strip.
    const double* next = job.a + (i / kPadding + 1) * job.strip_stride;
    const Index step = (kPadding * kStripRegisters * kLanes + end - 1) / (end > 0 ? end : 1);
    for (Index j = 0, ahead = 0; j < end; j += kStripRegisters * kLanes) {
      const bool fetches = ahead < job.strip_stride && step <= kPadding;
      strip_tile(job, i, j, fetches ? next + ahead : next, fetches ? step : 0);
      ahead += step * job.length;
    }
  }
}

}  // namespace
}  // namespace gramfit::detail

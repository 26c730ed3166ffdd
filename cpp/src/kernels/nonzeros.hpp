// Double-double products with a vector that is mostly zeros, at a cost that follows its other
// cells.
#pragma once

#include "kernels/multiply.hpp"
#include "kernels/vectors.hpp"

namespace gramfit::detail {
namespace {

inline Index list_nonzeros(const double* vector, Index length, std::int32_t* out) {
  Index count = 0;
#if defined(__AVX512F__)
  __m256i positions = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  for (Index k = 0; k < length; k += kLanes) {
    const __mmask8 mask = _mm512_cmp_pd_mask(load(vector + k), Vec{}, _CMP_NEQ_UQ);
    const __m256i found = _mm256_maskz_compress_epi32(mask, positions);
    std::memcpy(out + count, &found, sizeof found);
    count += __builtin_popcount(mask);
    positions = _mm256_add_epi32(positions, _mm256_set1_epi32(kLanes));
  }
#else
  for (Index k = 0; k < length; ++k) {
    out[count] = static_cast<std::int32_t>(k);
    count += vector[k] != 0 ? 1 : 0;
  }
#endif
  return count;
}

/// For N registers of columns, starting at `first`. The sums are those of `ExtendedSum`.
template <int N, bool HasLow>
void nonzero_strip(const NonzeroProduct& job, Index first) {
  // A low part that has grown would round the small errors that are added to it.
  constexpr Index kRenormalised = 32;
  const auto offset = [&](Index v) {
    return 3.25 * job.norm * load(job.norms + first + v * kLanes);
  };
  Wide totals[N];
  GRAMFIT_UNROLL
  for (int v = 0; v < N; ++v) totals[v] = {offset(v), Vec{}};
  for (Index done = 0; done < job.count; done += kRenormalised) {
    for (Index e = done; e < lesser(done + kRenormalised, job.count); ++e) {
      const Index k = job.nonzeros[e];
      const Wide cell{splat(job.vector.high[k]), HasLow ? splat(job.vector.low[k]) : Vec{}};
      GRAMFIT_UNROLL
      for (Index v = 0; v < N; ++v) {
        const Index at = k * job.rows.stride + first + v * kLanes;
        ExtendedSum<HasLow>::add(totals[v], cell, ExtendedSum<HasLow>::read(job.rows, at));
      }
    }
    GRAMFIT_UNROLL
    for (int v = 0; v < N; ++v) totals[v] = normalised(totals[v]);
  }
  GRAMFIT_UNROLL
  for (Index v = 0; v < N; ++v) {
    const Index at = first + v * kLanes;
    const Index count = v + 1 < N ? kLanes : lesser(kLanes, job.width - at);
    const Wide sum =
        plus({load_first(job.out.high + at, count), load_first(job.out.low + at, count)},
             {totals[v].high - offset(v), totals[v].low});
    store_first(job.out.high + at, sum.high, count);
    store_first(job.out.low + at, sum.low, count);
  }
}

inline void multiply_nonzeros(const NonzeroProduct& job) {
  constexpr int kMost = kRegisters / 4;
  for (Index first = 0; first < job.width; first += Index{kMost} * kLanes) {
    with_constant<kMost>(lesser(kMost, (job.width - first + kLanes - 1) / kLanes), [&]<int N>() {
      job.rows.low != nullptr ? nonzero_strip<N, true>(job, first)
                              : nonzero_strip<N, false>(job, first);
    });
  }
}

}  // namespace
}  // namespace gramfit::detail

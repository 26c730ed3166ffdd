// SIMD registers of the target's width. Everything has internal linkage, so targets never mix.
#pragma once

#include <cstring>
#include <utility>

#include "kernels/kernels.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define GRAMFIT_INLINE inline __attribute__((always_inline))
#define GRAMFIT_UNROLL _Pragma("GCC unroll 8")

namespace gramfit::detail {
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T, int N>
struct SimdOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
using Vec = SimdOf<double, kLanes>::Type;
using Bits = SimdOf<std::int64_t, kLanes>::Type;
using LaneIndices = std::make_integer_sequence<int, kLanes>;

constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }

GRAMFIT_INLINE Vec splat(double value) { return value - Vec{}; }

template <class T>
GRAMFIT_INLINE Vec load(const T* from) {
  typename SimdOf<T, kLanes>::Type raw;
  std::memcpy(&raw, from, sizeof raw);
  return __builtin_convertvector(raw, Vec);
}

// GCC 12 would widen floats half a register at a time.
#if defined(__AVX512F__)
GRAMFIT_INLINE Vec load(const float* from) {
  return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));
}
#elif defined(__AVX2__)
GRAMFIT_INLINE Vec load(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
#endif

GRAMFIT_INLINE void store(double* to, Vec value) { std::memcpy(to, &value, sizeof value); }

constexpr Index kCacheLine = 64;

/// Prefetches memory `distance` cells ahead. The address may lie outside the matrix.
template <class T>
GRAMFIT_INLINE void prefetch(const T* cell, Index distance) {
  const auto address = reinterpret_cast<std::uintptr_t>(cell) + distance * sizeof(T);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic would be undefined there
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// The first `count` values, then zeros.
GRAMFIT_INLINE Vec load_first(const double* from, Index count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_pd(static_cast<__mmask8>((1U << count) - 1), from);
#else
  if (count == kLanes) return load(from);
  Vec value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = from[lane];
  return value;
#endif
}

GRAMFIT_INLINE void store_first(double* to, Vec value, Index count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_pd(to, static_cast<__mmask8>((1U << count) - 1), value);
#else
  if (count == kLanes) {
    store(to, value);
  } else {
    for (int lane = 0; lane < count; ++lane) to[lane] = value[lane];
  }
#endif
}

/// Calls `body(k, count)` on [0, length), a register at a time. Only the last may be partial.
template <class Body>
GRAMFIT_INLINE void each_register(Index length, const Body& body) {
  Index k = 0;
  for (; k + kLanes <= length; k += kLanes) body(k, kLanes);
  if (k < length) body(k, length - k);
}

GRAMFIT_INLINE Bits bits_of(Vec value) { return __builtin_bit_cast(Bits, value); }
GRAMFIT_INLINE Vec from_bits(Bits bits) { return __builtin_bit_cast(Vec, bits); }
GRAMFIT_INLINE Vec keep(Bits mask, Vec value) { return from_bits(mask & bits_of(value)); }

/// A mask of the last `count` lanes.
GRAMFIT_INLINE Bits last_lanes(Index count) {
  Bits mask{};
  for (int lane = 0; lane < kLanes; ++lane) mask[lane] = lane >= kLanes - count ? -1 : 0;
  return mask;
}

GRAMFIT_INLINE Vec square_root(Vec value) {
  for (int lane = 0; lane < kLanes; ++lane) value[lane] = __builtin_sqrt(value[lane]);
  return value;
}

#if defined(__FMA__) || defined(__aarch64__)
constexpr bool kFused = true;
#else
constexpr bool kFused = false;
#endif

/// a * b + c, rounded once where `kFused`.
GRAMFIT_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

// Swapping runs of `Run` lanes between two registers is one stage of a transpose or of a sum.
template <int Run, int... Lane>
GRAMFIT_INLINE Vec even_runs(Vec a, Vec b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, ((Lane & Run) != 0 ? kLanes + Lane - Run : Lane)...);
}

template <int Run, int... Lane>
GRAMFIT_INLINE Vec odd_runs(Vec a, Vec b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, ((Lane & Run) != 0 ? kLanes + Lane : Lane + Run)...);
}

template <int Run = 1>
GRAMFIT_INLINE void transpose(Vec (&square)[kLanes]) {
  if constexpr (Run < kLanes) {
    GRAMFIT_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if ((i & Run) != 0) continue;
      const Vec even = even_runs<Run>(square[i], square[i + Run], LaneIndices{});
      square[i + Run] = odd_runs<Run>(square[i], square[i + Run], LaneIndices{});
      square[i] = even;
    }
    transpose<2 * Run>(square);
  }
}

template <int Run>
GRAMFIT_INLINE Vec fold(Vec a, Vec b) {
  return even_runs<Run>(a, b, LaneIndices{}) + odd_runs<Run>(a, b, LaneIndices{});
}

// Double-double arithmetic, lane by lane.
using Wide = Pair<Vec>;

/// Knuth's TwoSum.
GRAMFIT_INLINE Wide exact_sum(Vec a, Vec b) {
  const Vec sum = a + b;
  const Vec part = sum - a;
  return {sum, (a - (sum - part)) + (b - part)};
}

/// TwoProduct: by FMA, or else by Dekker's method.
GRAMFIT_INLINE Wide exact_product(Vec a, Vec b) {
  const Vec product = a * b;
  if constexpr (kFused) return {product, multiply_add(a, b, -product)};
  const auto top_half = [](Vec value) {
    const Vec spread = value * 134217729.0;  // 2^27 + 1: Veltkamp's split
    return spread - (spread - value);
  };
  const Vec a1 = top_half(a);
  const Vec b1 = top_half(b);
  const Vec a2 = a - a1;
  const Vec b2 = b - b1;
  return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
}

GRAMFIT_INLINE Wide plus(Wide a, Wide b) {
  const Wide sum = exact_sum(a.high, b.high);
  const Vec low = sum.low + (a.low + b.low);
  const Vec high = sum.high + low;
  return {high, low - (high - sum.high)};
}

GRAMFIT_INLINE Wide times(Wide a, Wide b) {
  const Wide product = exact_product(a.high, b.high);
  return {product.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, product.low))};
}

template <int Run>
GRAMFIT_INLINE Wide fold(Wide a, Wide b) {
  const Wide sum = exact_sum(even_runs<Run>(a.high, b.high, LaneIndices{}),
                             odd_runs<Run>(a.high, b.high, LaneIndices{}));
  return {sum.high, sum.low + fold<Run>(a.low, b.low)};
}

/// Lane i of the result is the sum of the lanes of `values[i]`, for i < N <= `kLanes`.
template <int N, int Group = kLanes, class T>
GRAMFIT_INLINE T lane_sums(const T* values) {
  if constexpr (Group == 1) {
    return values[0];
  } else if constexpr (constexpr int kHalf = Group / 2; N <= kHalf) {
    const T sums = lane_sums<N, kHalf>(values);
    return fold<kHalf>(sums, sums);
  } else {
    return fold<kHalf>(lane_sums<kHalf, kHalf>(values),
                       lane_sums<N - kHalf, kHalf>(values + kHalf));
  }
}

/// out[i] += the sum of the lanes of `values[i]`, for i < N.
template <int N>
GRAMFIT_INLINE void add_lane_sums(const Vec* values, double* out) {
  if constexpr (N > kLanes) {
    add_lane_sums<kLanes>(values, out);
    add_lane_sums<N - kLanes>(values + kLanes, out + kLanes);
  } else if constexpr (const Vec sums = lane_sums<N>(values); N == 2 || N == 4) {
    typename SimdOf<double, N>::Type part;
    typename SimdOf<double, N>::Type total;
    std::memcpy(&part, &sums, sizeof part);
    std::memcpy(&total, out, sizeof total);
    total += part;
    std::memcpy(out, &total, sizeof total);
  } else {
    GRAMFIT_UNROLL
    for (int i = 0; i < N; ++i) out[i] += sums[i];
  }
}

/// Calls `body.operator()<I>()` for I = 0 to N - 1.
template <int N, class Body>
GRAMFIT_INLINE void each_constant(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    (body.template operator()<I>(), ...);
  }(std::make_integer_sequence<int, N>{});
}

/// Calls `body.operator()<count>()`, for a count from 1 to Most.
template <int Most, class Body>
GRAMFIT_INLINE void with_constant(Index count, const Body& body) {
  if (count == Most) {
    body.template operator()<Most>();
  } else if constexpr (Most > 1) {
    with_constant<Most - 1>(count, body);
  }
}

}  // namespace
}  // namespace gramfit::detail

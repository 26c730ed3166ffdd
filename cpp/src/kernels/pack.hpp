// Preparing vectors for a product: converting, shifting and weighting them.
#pragma once

#include <type_traits>

#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

/// With so few vectors, the products are too brief to hide the latency of reading the next rows, so
/// packing prefetches too, `kCellsAhead` cells ahead.
constexpr Index kFewVectors = 16;
constexpr Index kCellsAhead = 1024;

/// A byte that is true unless it is zero.
enum class Flag : std::uint8_t {};

template <class T>
constexpr bool kIsLong = std::is_integral_v<T> && sizeof(T) == 8;

/// (upper + lower) - offset, for the halves of a 64-bit integer, with the sum's rounding error
/// kept.
template <class Number>
GRAMFIT_INLINE Number shift_halves(Number upper, Number lower, Number offset) {
  const Number rounded = upper + lower;
  return (rounded - offset) + (lower - (rounded - upper));
}

template <class T>
GRAMFIT_INLINE double shifted(T cell, double offset) {
  if constexpr (std::is_same_v<T, Flag>) {
    return (cell != Flag{} ? 1 : 0) - offset;
  } else if constexpr (kIsLong<T>) {
    return shift_halves(static_cast<double>(cell >> 32) * 0x1p32,
                        static_cast<double>(cell & 0xFFFF'FFFF), offset);
  } else {
    return static_cast<double>(cell) - offset;
  }
}

template <class T>
GRAMFIT_INLINE Vec load_shifted(const T* from, Vec offset) {
  if constexpr (std::is_same_v<T, Flag>) {
    return keep(load(reinterpret_cast<const std::uint8_t*>(from)) != 0, splat(1)) - offset;
  } else if constexpr (kIsLong<T>) {
    // Few CPUs convert 64-bit integers in SIMD, so each half becomes the mantissa of a power of
    // two. A signed upper half is first biased by 2^31, so that it is not negative.
    constexpr std::int64_t kHalf = 0xFFFF'FFFF;
    constexpr std::int64_t kBias = std::is_signed_v<T> ? 0x8000'0000 : 0;
    Bits cells;
    std::memcpy(&cells, from, sizeof cells);
    const Vec upper = from_bits((((cells >> 32) & kHalf) ^ kBias) | bits_of(splat(0x1p84)));
    const Vec lower = from_bits((cells & kHalf) | bits_of(splat(0x1p52)));
    return shift_halves<Vec>(upper - (0x1p84 + 0x1p32 * kBias), lower - 0x1p52, offset);
  } else {
    return load(from) - offset;
  }
}

/// Packs interleaved vectors by transposing square blocks. Returns the number of elements done.
template <class T>
Index pack_transposed(const Source& source, const double* shift, double* out, Index stride) {
  const Index vectors = source.vectors;
  const Index pitch = source.element_stride;
  // With fewer vectors than lanes, a load runs on into later elements, so the tail is left out.
  const Index tail = vectors < kLanes ? (kLanes - vectors + pitch - 1) / pitch : 0;
  const Index done = source.length > tail ? (source.length - tail) / kLanes * kLanes : 0;
  const Index width = lesser(vectors, kLanes);
  for (Index next = 0; next < vectors; next += kLanes) {
    const Index first = lesser(next, vectors - width);
    const Vec offset = shift != nullptr ? load_first(shift + first, width) : Vec{};
    const T* from = static_cast<const T*>(source.data) + first;
    const Index prefetched = next == 0 && pitch <= kFewVectors ? kLanes * pitch : 0;
    for (Index k = 0; k < done; k += kLanes) {
      for (Index cell = 0; cell < prefetched; cell += kCacheLine / Index{sizeof(T)}) {
        prefetch(from + k * pitch + cell, kCellsAhead + pitch * source.length);
      }
      Vec block[kLanes];
      GRAMFIT_UNROLL
      for (int i = 0; i < kLanes; ++i) block[i] = load_shifted(from + (k + i) * pitch, offset);
      transpose(block);
      GRAMFIT_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < width) store(out + (first + i) * stride + k, block[i]);
      }
    }
  }
  return done;
}

template <class T>
void pack_cells(const Source source, const double* shift, double* out, Index stride) {
  const Index length = source.length;
  const Index pitch = source.element_stride;
  const Index padded = (length + kPadding - 1) / kPadding * kPadding;
  const bool across = source.vector_stride == 1 && source.vectors > 1 && pitch > 1;
  const Index done = across ? pack_transposed<T>(source, shift, out, stride) : 0;
  if (done == padded) return;
  for (Index vector = 0; vector < source.vectors; ++vector) {
    const T* from = static_cast<const T*>(source.data) + vector * source.vector_stride;
    double* to = out + vector * stride;
    const double offset = shift != nullptr ? shift[vector] : 0;
    Index k = done;
    if (pitch == 1) {
      for (; k + kLanes <= length; k += kLanes) {
        if (source.vectors <= kFewVectors) prefetch(from + k, kCellsAhead);
        store(to + k, load_shifted(from + k, splat(offset)));
      }
    }
    for (; k < length; ++k) to[k] = shifted(from[k * pitch], offset);
    for (; k < padded; ++k) to[k] = 0;
  }
}

inline void pack(const Source& source, const double* shift, double* out, Index stride) {
  switch (source.element) {
    case Element::f64:
      return pack_cells<double>(source, shift, out, stride);
    case Element::f32:
      return pack_cells<float>(source, shift, out, stride);
    case Element::i64:
      return pack_cells<std::int64_t>(source, shift, out, stride);
    case Element::u64:
      return pack_cells<std::uint64_t>(source, shift, out, stride);
    case Element::boolean:
      return pack_cells<Flag>(source, shift, out, stride);
    case Element::u8:
      return pack_cells<std::uint8_t>(source, shift, out, stride);
    case Element::i32:
    case Element::indicator:
      return pack_cells<std::int32_t>(source, shift, out, stride);
  }
}

inline WeightTotals sqrt_weights(double* weights, double* low, Index length) {
  // Adding exponents and multiplying mantissas needs one logarithm a lane instead of one a row.
  // Vectors are far too short for the product to overflow.
  constexpr std::int64_t kMantissa = (std::int64_t{1} << 52) - 1;
  const Bits one = bits_of(splat(1));
  Bits positive{};
  Bits exponents{};
  Vec mantissas = splat(1);
  for (Index k = 0; k < length; k += kLanes) {
    const Vec weight = load(weights + k);
    const Vec root = square_root(weight);
    const Bits counts = weight > 0;
    positive -= counts;
    exponents += counts & ((bits_of(root) >> 52) - 1023);
    mantissas *= from_bits((counts & bits_of(root) & kMantissa) | one);
    store(weights + k, root);
    if (low != nullptr) {
      const Wide square = exact_product(root, root);
      store(low + k, keep(counts, ((weight - square.high) - square.low) / (root + root)));
    }
  }
  WeightTotals totals{0, 0};
  for (int lane = 0; lane < kLanes; ++lane) {
    totals.positive += positive[lane];
    totals.log_sum += 2 * (static_cast<double>(exponents[lane]) * 0.6931471805599453 +
                           __builtin_log(mantissas[lane]));
  }
  return totals;
}

template <bool Extended>
bool transform_vectors(const MutableVectors vectors, Index length, const Shift shift,
                       const Vectors scale, bool erase) {
  Bits any_low{};
  for (Index vector = 0; vector < vectors.count; ++vector) {
    const Vec offset = splat(shift.per_vector != nullptr ? shift.per_vector[vector] : 0);
    for (Index k = 0; k < length; k += kLanes) {
      const Index at = vector * vectors.stride + k;
      const Vec cell = load(vectors.high + at);
      const Vec amount = shift.per_element != nullptr ? load(shift.per_element + k) : offset;
      Wide value = Extended ? exact_sum(cell, -amount) : Wide{cell - amount, Vec{}};
      if (scale.high != nullptr) {
        const Wide factor{load(scale.high + k), scale.low != nullptr ? load(scale.low + k) : Vec{}};
        value = Extended ? times(value, factor) : Wide{value.high * factor.high, Vec{}};
        if (erase) value = {keep(factor.high != 0, value.high), keep(factor.high != 0, value.low)};
      }
      store(vectors.high + at, value.high);
      if constexpr (Extended) {
        store(vectors.low + at, value.low);
        any_low |= value.low != 0;
      }
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    if (any_low[lane] != 0) return true;
  }
  return false;
}

inline bool transform(const MutableVectors& vectors, Index length, Shift shift,
                      const Vectors& scale, bool erase) {
  return vectors.low != nullptr ? transform_vectors<true>(vectors, length, shift, scale, erase)
                                : transform_vectors<false>(vectors, length, shift, scale, erase);
}

inline void lane_norms(const Vectors& vectors, Index length, double* out) {
  for (Index vector = 0; vector < vectors.count; ++vector) {
    Vec squares{};
    for (Index k = 0; k < length; k += kLanes) {
      const Vec value = load(vectors.high + vector * vectors.stride + k);
      squares = multiply_add(value, value, squares);
    }
    store(out + vector * kPadding, square_root(squares));
  }
}

}  // namespace
}  // namespace gramfit::detail

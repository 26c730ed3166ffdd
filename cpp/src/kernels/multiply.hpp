// Dot products of many packed vectors with many others, a register tile at a time.
#pragma once

#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

/// Accumulates in double.
struct DoubleSum {
  static constexpr int kRows = kRegisters == 32 ? 6 : 4;
  static constexpr int kCols = kRegisters == 32 ? 4 : 3;
  using Operand = Vec;
  using Total = Vec;

  GRAMFIT_INLINE static Vec read(const Vectors& vectors, Index at) {
    return load(vectors.high + at);
  }
  GRAMFIT_INLINE static Vec start(const Product& /*product*/, Index /*i*/, Index /*j*/) {
    return Vec{};
  }
  GRAMFIT_INLINE static void add(Vec& total, Vec a, Vec b) { total = multiply_add(a, b, total); }

  template <int N>
  GRAMFIT_INLINE static void finish(Vec* totals, const Product& product, Index i, Index j) {
    add_lane_sums<N>(totals, product.out.high + i * product.out.stride + j);
  }
};

/// Accumulates in double-double, at four operations a product. Each total starts at an offset of
/// over three times any partial sum, so consecutive totals are within a factor of two. Their
/// difference is then exact (Sterbenz's lemma), and yields the rounding error of each addition.
template <bool HasLow>
struct ExtendedSum {
  static constexpr int kRows = kRegisters == 32 ? 3 : 2;
  static constexpr int kCols = kRows;
  using Operand = Wide;
  using Total = Wide;

  GRAMFIT_INLINE static Wide read(const Vectors& vectors, Index at) {
    return {load(vectors.high + at), HasLow ? load(vectors.low + at) : Vec{}};
  }

  GRAMFIT_INLINE static Wide start(const Product& product, Index i, Index j) {
    const Vec bound = load(product.a_norms + i * kPadding) * load(product.b_norms + j * kPadding);
    return {3.25 * bound, Vec{}};
  }

  GRAMFIT_INLINE static void add(Wide& total, Wide a, Wide b) {
    const Vec next = multiply_add(a.high, b.high, total.high);
    Vec error = multiply_add(a.high, b.high, total.high - next);
    if constexpr (!kFused) error = error + exact_product(a.high, b.high).low;
    if constexpr (HasLow) error = multiply_add(a.low, b.high, multiply_add(a.high, b.low, error));
    total = {next, total.low + error};
  }

  template <int N>
  GRAMFIT_INLINE static void finish(Wide* totals, const Product& product, Index i, Index j) {
    constexpr int kNow = N < kLanes ? N : kLanes;
    GRAMFIT_UNROLL
    for (int col = 0; col < kNow; ++col) {
      totals[col].high = totals[col].high - start(product, i, j + col).high;
    }
    double* high = product.out.high + i * product.out.stride + j;
    double* low = product.out.low + i * product.out.stride + j;
    const Wide sums =
        plus({load_first(high, kNow), load_first(low, kNow)}, lane_sums<kNow>(totals));
    store_first(high, sums.high, kNow);
    store_first(low, sums.low, kNow);
    if constexpr (N > kNow) finish<N - kNow>(totals + kNow, product, i, j + kNow);
  }
};

/// Also prefetches `ahead`, and the vector `next` of a.
template <class Sum, int Rows, int Cols, bool Diagonal>
__attribute__((noinline)) void tile(const Product& product, Index i, Index j, Lookahead ahead,
                                    Index next) {
  const Vectors a = product.a;
  const Vectors b = product.b;
  typename Sum::Total totals[Rows][Cols];
  GRAMFIT_UNROLL
  for (int row = 0; row < Rows; ++row) {
    prefetch(product.out.high, (i + row) * product.out.stride + j + Cols - 1);
    GRAMFIT_UNROLL
    for (int col = 0; col < Cols; ++col) totals[row][col] = Sum::start(product, i + row, j + col);
  }
  const auto add_products = [&](Index k) __attribute__((always_inline)) {
    typename Sum::Operand right[Cols];
    GRAMFIT_UNROLL
    for (int col = 0; col < Cols; ++col) right[col] = Sum::read(b, (j + col) * b.stride + k);
    GRAMFIT_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const auto left = Diagonal ? right[row % Cols] : Sum::read(a, (i + row) * a.stride + k);
      GRAMFIT_UNROLL
      for (int col = 0; col < Cols; ++col) {
        if (!Diagonal || col <= row) Sum::add(totals[row][col], left, right[col]);
      }
    }
  };
  const double* upcoming = a.high + lesser(next, a.count - 1) * a.stride;
  for (Index k = 0; k < product.length; k += kLanes) {
    if (k % kPadding == 0) {
      if constexpr (kLanes > 2) prefetch(upcoming, k);  // narrow registers are too slow to gain
      for (Index s = 0; s < ahead.count; ++s) {
        __builtin_prefetch(ahead.segments[s] + k / kPadding * kCacheLine, 0, 2);
      }
    }
    add_products(k);
  }
  each_constant<Rows>([&]<int Row>() __attribute__((always_inline)) {
    Sum::template finish<(Diagonal ? Row + 1 : Cols)>(totals[Row], product, i + Row, j);
  });
}

/// Spreads the prefetches evenly over the tiles, so that memory stays busy throughout.
class PrefetchSchedule {
 public:
  explicit PrefetchSchedule(const Product& product)
      : left_(product.ahead),
        total_(product.ahead.count),
        pairs_(product.triangle ? product.a.count * (product.a.count + 1) / 2
                                : product.a.count * product.b.count) {}

  Lookahead next(Index pairs) {
    Lookahead batch{left_.segments, 0};
    for (credit_ += pairs * total_; credit_ > 0 && batch.count < left_.count; credit_ -= pairs_) {
      ++batch.count;
    }
    left_ = {left_.segments + batch.count, left_.count - batch.count};
    return batch;
  }

 private:
  Lookahead left_;
  Index total_;
  Index pairs_;
  Index credit_ = 0;
};

template <class Sum>
void multiply_tiles(const Product& product) {
  // A few vectors of a stay in the first-level cache while a band of b streams from the second.
  constexpr Index kBandCells = 48 * 1024;
  constexpr Index kUnit = Index{Sum::kRows} * Sum::kCols;
  const Index band = (kBandCells / (product.length + 1) / kUnit + 1) * kUnit;
  PrefetchSchedule schedule(product);
  for (Index first = 0; first < product.b.count; first += band) {
    const Index last = lesser(first + band, product.b.count);
    for (Index i = product.triangle ? first : 0; i < product.a.count; i += Sum::kRows) {
      with_constant<Sum::kRows>(lesser(Sum::kRows, product.a.count - i), [&]<int Rows>() {
        const Index end = product.triangle ? lesser(i, last) : last;
        for (Index j = first; j < end; j += Sum::kCols) {
          with_constant<Sum::kCols>(lesser(Sum::kCols, end - j), [&]<int Cols>() {
            // The first tiles of a row fetch the next row's vectors from beyond the second cache.
            const Index next = i + Rows + lesser((j - first) / Sum::kCols, Rows - 1);
            tile<Sum, Rows, Cols, false>(product, i, j, schedule.next(Index{Rows} * Cols), next);
          });
        }
        if (product.triangle && i < last) {
          tile<Sum, Rows, Rows, true>(product, i, i, schedule.next(Rows * (Rows + 1) / 2), i);
        }
      });
    }
  }
}

inline void multiply(const Product& product) {
  if (product.out.low == nullptr) {
    multiply_tiles<DoubleSum>(product);
  } else if (product.a.low == nullptr) {
    multiply_tiles<ExtendedSum<false>>(product);
  } else {
    multiply_tiles<ExtendedSum<true>>(product);
  }
}

}  // namespace
}  // namespace gramfit::detail

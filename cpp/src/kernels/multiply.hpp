// Dot products of many packed vectors with many others, a register tile at a time.
#pragma once

#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

/// MomentsData in double.
struct PlainSum {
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

/// MomentsData in double-double, at four operations a product. Each total starts at an offset over
/// three times any partial sum, so that consecutive totals are within a factor of two. Their
/// difference is then exact, and says how much of the product was lost to rounding.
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
    Vec lost = multiply_add(a.high, b.high, total.high - next);
    if constexpr (!kFused) lost = lost + exact_product(a.high, b.high).low;
    if constexpr (HasLow) lost = multiply_add(a.low, b.high, multiply_add(a.high, b.low, lost));
    total = {next, total.low + lost};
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

template <class Sum, int Rows, int Cols, bool Cholesky>
__attribute__((noinline)) void tile(const Product& product, Index i, Index j, Lookahead ahead) {
  const Vectors a = product.a;
  const Vectors b = product.b;
  typename Sum::Total totals[Rows][Cols];
  GRAMFIT_UNROLL
  for (int row = 0; row < Rows; ++row) {
    GRAMFIT_UNROLL
    for (int col = 0; col < Cols; ++col) totals[row][col] = Sum::start(product, i + row, j + col);
  }
  const auto step = [&](Index k) __attribute__((always_inline)) {
    typename Sum::Operand right[Cols];
    GRAMFIT_UNROLL
    for (int col = 0; col < Cols; ++col) right[col] = Sum::read(b, (j + col) * b.stride + k);
    GRAMFIT_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const auto left = Cholesky ? right[row % Cols] : Sum::read(a, (i + row) * a.stride + k);
      GRAMFIT_UNROLL
      for (int col = 0; col < Cols; ++col) {
        if (!Cholesky || col <= row) Sum::add(totals[row][col], left, right[col]);
      }
    }
  };
  for (Index k = 0; k < product.length; k += kLanes) {
    if (k % kPadding == 0) {
      for (Index s = 0; s < ahead.count; ++s) {
        __builtin_prefetch(ahead.stretches[s] + k / kPadding * kCacheLine, 0, 2);
      }
    }
    step(k);
  }
  each_constant<Rows>([&]<int Row>() __attribute__((always_inline)) {
    Sum::template finish<(Cholesky ? Row + 1 : Cols)>(totals[Row], product, i + Row, j);
  });
}

/// Deals the lookahead out evenly over the products, so that memory stays busy throughout.
class LookaheadDealer {
 public:
  explicit LookaheadDealer(const Product& product)
      : left_(product.ahead),
        total_(product.ahead.count),
        pairs_(product.triangle ? product.a.count * (product.a.count + 1) / 2
                                : product.a.count * product.b.count) {}

  Lookahead deal(Index pairs) {
    Lookahead fraction{left_.stretches, 0};
    for (credit_ += pairs * total_; credit_ > 0 && fraction.count < left_.count;
         credit_ -= pairs_) {
      ++fraction.count;
    }
    left_ = {left_.stretches + fraction.count, left_.count - fraction.count};
    return fraction;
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
  LookaheadDealer dealer(product);
  for (Index first = 0; first < product.b.count; first += band) {
    const Index last = lesser(first + band, product.b.count);
    for (Index i = product.triangle ? first : 0; i < product.a.count; i += Sum::kRows) {
      with_constant<Sum::kRows>(lesser(Sum::kRows, product.a.count - i), [&]<int Rows>() {
        const Index end = product.triangle ? lesser(i, last) : last;
        for (Index j = first; j < end; j += Sum::kCols) {
          with_constant<Sum::kCols>(lesser(Sum::kCols, end - j), [&]<int Cols>() {
            tile<Sum, Rows, Cols, false>(product, i, j, dealer.deal(Index{Rows} * Cols));
          });
        }
        if (product.triangle && i < last) {
          tile<Sum, Rows, Rows, true>(product, i, i, dealer.deal(Rows * (Rows + 1) / 2));
        }
      });
    }
  }
}

inline void multiply(const Product& product) {
  if (product.out.low == nullptr) {
    multiply_tiles<PlainSum>(product);
  } else if (product.a.low == nullptr) {
    multiply_tiles<ExtendedSum<false>>(product);
  } else {
    multiply_tiles<ExtendedSum<true>>(product);
  }
}

}  // namespace
}  // namespace gramfit::detail

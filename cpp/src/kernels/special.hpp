// Loops that serve one caller each.
#pragma once

#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

/// The rounding error of the product a b.
GRAMFIT_INLINE double product_error(double a, double b) {
  return kFused ? __builtin_fma(a, b, -(a * b)) : exact_product(splat(a), splat(b)).low[0];
}

inline void add_sparse_outer(Pair<double>* triangle, double weight, const SparseEntry* entries,
                             Index count) {
  for (Index i = 0; i < count; ++i) {
    const Pair<double> value = entries[i].value;
    const double high = weight * value.high;
    const double low = product_error(weight, value.high) + weight * value.low;
    Pair<double>* row = triangle + entries[i].index * (entries[i].index + 1) / 2;
    for (Index j = 0; j <= i; ++j) {
      const Pair<double> other = entries[j].value;
      Pair<double>& cell = row[entries[j].index];
      const double product = high * other.high;
      const double rest = product_error(high, other.high) + (high * other.low + low * other.high);
      const double sum = cell.high + product;
      const double part = sum - cell.high;
      cell = {sum, cell.low + (((cell.high - (sum - part)) + (product - part)) + rest)};
    }
  }
}

inline void bidiagonal_norms(const Vectors& vectors, Index length, const double* below,
                             const double* factors, double* out) {
  // Each lane is one dependency chain, so several registers are interleaved to hide its latency.
  constexpr int kChains = kRegisters / 4;
  for (Index first = 0; first < length; first += Index{kChains} * kLanes) {
    Vec unknowns[kChains] = {};
    Vec sums[kChains] = {};
    for (Index k = 0; k < vectors.count; ++k) {
      const double* vector = vectors.high + k * vectors.stride + first;
      GRAMFIT_UNROLL
      for (Index c = 0; c < kChains; ++c) {
        unknowns[c] = multiply_add(splat(-below[k]), unknowns[c], load(vector + c * kLanes));
        sums[c] = multiply_add(unknowns[c] * factors[k], unknowns[c], sums[c]);
      }
    }
    GRAMFIT_UNROLL
    for (Index c = 0; c < kChains; ++c) store(out + first + c * kLanes, sums[c]);
  }
}

}  // namespace
}  // namespace gramfit::detail

// Index arithmetic.
#pragma once

#include <algorithm>
#include <iterator>

#include "kernels/kernels.hpp"

namespace gramfit::detail {

struct Range {
  Index begin;
  Index end;

  [[nodiscard]] Index size() const { return end - begin; }
};

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

constexpr Index padded(Index length) { return ceil_div(length, kPadding) * kPadding; }

/// A stride for padded vectors: an odd number of cache lines, so that they spread over cache sets.
constexpr Index vector_stride(Index length) { return padded(length) | kPadding; }

/// Piece `index` of [0, total), cut into pieces of `size`.
constexpr Range piece(Index index, Index size, Index total) {
  return {std::min(index * size, total), std::min((index + 1) * size, total)};
}

}  // namespace gramfit::detail

// The product of large matrices, whose operands are worth interleaving first. As kernels.hpp, this
// header holds no code.
#pragma once

#include "kernels/kernels.hpp"

namespace gramfit::detail {

/// A strip interleaves `kPadding` vectors. A tile of the product is up to this many vectors wide.
inline constexpr Index kTileWidth = 3 * kPadding;

/// out[i][j] += sign * a[i] . b[j], for j <= i + `diagonal`. Both must be readable to whole tiles.
struct StripProduct {
  const double* a;
  const double* b;
  Index strip_stride;
  Index length;
  /// Its count is that of a.
  MutableVectors out;
  Index b_count;
  Index diagonal;
  double sign;
};

struct StripKernels {
  void (*multiply)(const StripProduct& product);
};

const StripKernels& strip_kernels();

}  // namespace gramfit::detail

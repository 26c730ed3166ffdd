// Segments of many vectors, interleaved for the fastest of the product kernels.
#pragma once

#include "kernels/strips.hpp"
#include "support/memory.hpp"
#include "support/range.hpp"

namespace gramfit::detail {

class Strips {
 public:
  Strips(Index vectors, Index length)
      : stride_((length + 1) * kPadding), cells_((ceil_div(vectors, kPadding) + 3) * stride_) {}

  /// Copies the first `elements.size()` cells of some vectors to those elements of the vectors from
  /// `first` on, which is a multiple of `kPadding`.
  void pack(const Vectors& vectors, Index first, Range elements) {
    for (Index s = 0; s * kPadding < vectors.count; ++s) {
      const Range some = piece(s, kPadding, vectors.count);
      kernels().pack({vectors.high + some.begin * vectors.stride, Element::f64, elements.size(),
                      some.size(), 1, vectors.stride},
                     nullptr, strip(first + some.begin) + elements.begin * kPadding, kPadding);
    }
  }

  /// Adds `sign` times the products of the vectors a and b, as far as they lie in the lower
  /// triangle. Both start at multiples of `kPadding`.
  void add_products(Range a, Range b, Index length, double sign, double* out, Index stride) {
    strip_kernels().multiply({strip(a.begin),
                              strip(b.begin),
                              stride_,
                              length,
                              {out, stride, a.size()},
                              b.size(),
                              a.begin - b.begin,
                              sign});
  }

 private:
  double* strip(Index vector) { return &cells_[vector / kPadding * stride_]; }

  Index stride_;
  Array cells_;
};

}  // namespace gramfit::detail

// Cross-products as a sum of outer products, read from the caller's memory where that is possible.
// As kernels.hpp, this header holds no code.
#pragma once

#include "kernels/kernels.hpp"

namespace gramfit::detail {

/// So many elements are packed at once, and summed in registers.
inline constexpr Index kOuterStep = 64;
/// The most elements in one `OuterSum`.
inline constexpr Index kOuterLength = 512;
/// So few vectors are multiplied as they are read, and none of them may be interleaved.
inline constexpr Index kOuterFewest = 4;

/// Adjacent vectors, from `first` on, in f64 or f32 with a vector stride of one. No two may
/// have vectors in the same `kPadding`.
struct Interleaved {
  Index first;
  Source source;
};

/// Where a vector's elements lie, if they are contiguous doubles. Otherwise it is interleaved, or
/// all zeros.
struct Contiguous {
  const double* cells;
  /// Whether its later elements follow, and so are worth prefetching.
  bool continues;
};

/// The products of the vectors (cells - shift) * scale, with `shared` as in `VectorSource`.
struct OuterSum {
  Index vectors;
  Index shared;
  /// Whether the products of two shared vectors are wanted.
  bool among_shared;
  /// A multiple of `kPadding`.
  Index length;
  /// One for each vector, padded.
  const Contiguous* contiguous;
  const double* shift;
  const Interleaved* interleaved;
  Index interleaved_count;
  /// Null, or one for each element. `erase` is as in `Kernels::transform`.
  const double* scale;
  bool erase;
  /// Of `kOuterStep` doubles each: what the next sum will need, but for what continues this one.
  Lookahead ahead;

  /// Of `OuterKernels::workspace` doubles, at first zero. It carries sums from call to call.
  double* workspace;
  /// A row of `shared + 1` for each vector, as in `Gram`.
  MutableVectors out;
  /// Sums are added up in stages, which keeps rounding errors small. This ends a stage.
  bool settles;
  /// Unless set, the sums may stay in the workspace.
  bool finishes;
};

struct OuterKernels {
  /// Between `kOuterFewest` vectors and so many, `Kernels::multiply` is faster.
  Index fewest_in_blocks;
  Index (*workspace)(Index vectors, Index shared);
  void (*add)(const OuterSum& sum);
};

/// Null where registers are too narrow for these to beat `Kernels::multiply`.
const OuterKernels* outer_kernels();

}  // namespace gramfit::detail

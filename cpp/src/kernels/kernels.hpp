// The hot loops, as a table of plain functions that is compiled once per instruction set.
//
// Kernels work on "vectors": runs of values that are multiplied step by step. A vector is usually a
// stretch of one column. This header holds no code, since an inline function compiled for one
// instruction set could be linked into a caller that runs on another.
#pragma once

#include "gramfit/views.hpp"

namespace gramfit::detail {

/// Packed vectors are padded with zeros to a multiple of this, the widest vector.
inline constexpr Index kPadding = 8;

/// The caller's cells: step k of vector l is `data[l * vector_stride + k * element_stride]`.
struct Source {
  const void* data;
  Element element;
  Index vectors;
  Index length;
  Index vector_stride;
  Index element_stride;
};

/// What to subtract from each cell. At most one is set.
struct Shift {
  const double* per_vector = nullptr;
  const double* per_element = nullptr;
};

/// Vectors of doubles, `stride` apart. Where `low` is set, it extends each value to double-double.
template <class T>
struct VectorsOf {
  T* high;
  Index stride;
  Index count;
  T* low = nullptr;
};
using Vectors = VectorsOf<const double>;
using MutableVectors = VectorsOf<double>;

/// Stretches of memory, each as long as a packed vector, to fetch into cache during a product.
struct Lookahead {
  const char* const* stretches = nullptr;
  Index count = 0;
};

/// out[i][j] += a[i] . b[j], over a padded length.
struct Product {
  Vectors a;
  Vectors b;
  Index length;
  /// With `out.low` set the sums keep about 32 digits, and need the `lane_norms` of a and b.
  MutableVectors out;
  /// a and b are the same vectors, and only j <= i is wanted.
  bool triangle = false;
  const double* a_norms = nullptr;
  const double* b_norms = nullptr;
  Lookahead ahead = {};
};

/// out[v][l] += source[l] . vectors[v], after the shift, straight from the caller's memory.
struct Contraction {
  /// f64 or f32, with at least `kPadding` adjacent steps or else that many adjacent vectors.
  Source source;
  Shift shift;
  Vectors operands;
  MutableVectors out;
  /// With exactly two vectors: a third vector of `out` gains source[l]^2 . vectors[0].
  bool squares = false;
};

struct WeightTotals {
  Index positive;
  double log_sum;
};

/// An unrounded sum of two doubles: about 32 digits.
template <class T>
struct Pair {
  T high;
  T low;
};

struct SparseEntry {
  Index index;
  Pair<double> value;
};

/// `bidiagonal_norms` takes a multiple of this many steps.
inline constexpr Index kBidiagonalLength = 64;

struct Kernels {
  const char* name;

  /// Widens, shifts and pads the source's vectors into `out`. `shift` is per vector, or null. A
  /// 64-bit integer is rounded only after the shift.
  void (*pack)(const Source& source, const double* shift, double* out, Index stride);
  /// Replaces weights by their square roots, which are double-double where `low` is set.
  WeightTotals (*take_roots)(double* weights, double* low, Index length);
  /// Subtracts `shift`, then multiplies step k by `scale[k]` unless `scale.high` is null. With
  /// `vectors.low` set this is done in double-double, and the result says whether any low part is
  /// non-zero. With `erase`, a scale of zero gives zero even from NaN.
  bool (*transform)(const MutableVectors& vectors, Index length, Shift shift, const Vectors& scale,
                    bool erase);
  /// Writes `kPadding` values for each vector, which bound its partial sums in a `Product`.
  void (*lane_norms)(const Vectors& vectors, Index length, double* out);
  void (*multiply)(const Product& product);
  void (*contract)(const Contraction& contraction);

  double (*dot)(const double* a, const double* b, Index length);
  /// out += factor * a
  void (*add_scaled)(double* out, double factor, const double* a, Index length);
  Pair<double> (*dot_extended)(Pair<const double*> a, Pair<const double*> b, Index length);
  /// out += factor * a, where `a.low` may be null.
  void (*add_scaled_extended)(Pair<double*> out, Pair<double> factor, Pair<const double*> a,
                              Index length);

  /// Adds `weight` times the entries' outer product to a lower triangle that is stored row by row.
  /// The entries are in order. The cells' two parts are left to overlap.
  void (*add_sparse_outer)(Pair<double>* triangle, double weight, const SparseEntry* entries,
                           Index count);
  /// At each step: with u[k] = vectors[k] - below[k] u[k - 1], out = sum(factors[k] u[k]^2).
  void (*bidiagonal_norms)(const Vectors& vectors, Index length, const double* below,
                           const double* factors, double* out);
};

/// The kernels chosen for this process.
const Kernels& kernels();

}  // namespace gramfit::detail

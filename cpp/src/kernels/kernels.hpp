// The hot loops, as a table of function pointers that is compiled once per instruction set.
//
// A "vector" here is a mathematical vector, usually a segment of one column, and never a SIMD
// register. This header holds no code, since an inline function compiled for one instruction set
// could be linked into a caller that runs on another.
#pragma once

#include "gramfit/views.hpp"

namespace gramfit::detail {

/// Packed vectors are zero-padded to a multiple of this: the lanes of the widest SIMD register.
inline constexpr Index kPadding = 8;

/// The caller's data: element k of vector l is `data[l * vector_stride + k * element_stride]`.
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

/// Segments of memory, each as long as a packed vector, to prefetch during a product.
struct Lookahead {
  const char* const* segments = nullptr;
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

/// out[v][l] += (source[l] - shift) . operands[v], read straight from the caller's memory.
struct Contraction {
  /// f64 or f32, with at least `kPadding` contiguous elements, or that many interleaved vectors.
  Source source;
  Shift shift;
  Vectors operands;
  MutableVectors out;
  /// For exactly two operands: also out[2][l] += (source[l] - shift)^2 . operands[0].
  bool squares = false;
};

struct WeightTotals {
  Index positive;
  double log_sum;
};

/// A double-double number: the unevaluated sum high + low, with about 32 digits.
template <class T>
struct Pair {
  T high;
  T low;
};

/// out[j] += the sum, over the listed k, of vector[k] * rows[k][j], for j below `width`. The low
/// parts of `vector` and `rows` are both set, or neither.
struct NonzeroProduct {
  Pair<const double*> vector;
  const std::int32_t* nonzeros;
  Index count;
  /// Of `vector`, as `norms` are of the padded columns of `rows`.
  double norm;
  Vectors rows;
  Index width;
  const double* norms;
  Pair<double*> out;
};

struct SparseEntry {
  Index index;
  Pair<double> value;
};

/// `bidiagonal_norms` takes lengths that are a multiple of this.
inline constexpr Index kBidiagonalLength = 64;

struct Kernels {
  const char* name;

  /// Converts the source's vectors to double, shifts them and pads them into `out`. `shift` is per
  /// vector, or null. A 64-bit integer is rounded only after the shift.
  void (*pack)(const Source& source, const double* shift, double* out, Index stride);
  /// Replaces weights by their square roots, which are double-double where `low` is set.
  WeightTotals (*sqrt_weights)(double* weights, double* low, Index length);
  /// Subtracts `shift`, then multiplies element k by `scale[k]` unless `scale.high` is null. With
  /// `vectors.low` set this is done in double-double, and the result says whether any low part is
  /// non-zero. With `erase`, a scale of zero gives zero even from NaN.
  bool (*transform)(const MutableVectors& vectors, Index length, Shift shift, const Vectors& scale,
                    bool erase);
  /// Writes `kPadding` values for each vector: the 2-norm of the elements in each SIMD lane. By
  /// Cauchy-Schwarz, these bound the partial sums of a `Product`.
  void (*lane_norms)(const Vectors& vectors, Index length, double* out);
  void (*multiply)(const Product& product);
  void (*contract)(const Contraction& contraction);
  /// Writes the positions of a padded vector's nonzeros, and counts them. `out` is as long.
  Index (*list_nonzeros)(const double* vector, Index length, std::int32_t* out);
  void (*multiply_nonzeros)(const NonzeroProduct& product);

  double (*dot)(const double* a, const double* b, Index length);
  /// out += factor * a
  void (*add_scaled)(double* out, double factor, const double* a, Index length);
  Pair<double> (*dot_extended)(Pair<const double*> a, Pair<const double*> b, Index length);
  /// out += factor * a, where `a.low` may be null.
  void (*add_scaled_extended)(Pair<double*> out, Pair<double> factor, Pair<const double*> a,
                              Index length);

  /// Adds `weight` times the entries' outer product to a lower triangle that is stored row by row.
  /// The entries must be sorted by index. The double-double sums are not renormalised.
  void (*add_sparse_outer)(Pair<double>* triangle, double weight, const SparseEntry* entries,
                           Index count);
  /// Elementwise: out = sum(factors[k] u[k]^2), where u[k] = vectors[k] - below[k] u[k - 1].
  void (*bidiagonal_norms)(const Vectors& vectors, Index length, const double* below,
                           const double* factors, double* out);
};

/// The kernels chosen for this process.
const Kernels& kernels();

}  // namespace gramfit::detail

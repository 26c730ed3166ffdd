// The loops that solve ridge at many alphas, as a table that is compiled once per instruction set.
// Their SIMD lanes run across items, such as the rows of a block: vector k holds every item's k-th
// coordinate. As kernels.hpp, this header holds no code.
#pragma once

#include "kernels/kernels.hpp"

namespace gramfit::detail {

/// The number of items in a block.
inline constexpr Index kBlockRows = kBidiagonalLength;

/// For each v, the sum over k of `factors[v * out_step + k * term_step] * terms[k]`.
struct Combination {
  enum class Use : std::uint8_t { assign, add, subtract };

  const double* factors;
  Index out_step;
  Index term_step;
  Vectors terms;
  MutableVectors out;
  Use use = Use::assign;
  /// Padded.
  Index length = kBlockRows;
  /// The factors are zero for k > v.
  bool triangle = false;
};

/// A -= v w' + w v', and then product += A u, for some rows of a symmetric matrix. It is held as
/// its lower triangle, but the squares of side `kPadding` on its diagonal are whole.
struct ReflectionStep {
  MutableVectors matrix;
  /// A multiple of `kPadding`.
  Index first_row;
  Index end_row;
  const double* v;
  const double* w;
  const double* u;
  double* product;
};

/// For each k, squares[i] = ((y[i] - fitted[k][i]) gains[k][i])^2, over a block.
struct SquaredErrors {
  const double* y;
  Vectors fitted;
  Vectors gains;
  const double* weights;
  /// sums[k] += weights . squares
  double* sums;
  /// If set, totals[k] += squares.
  MutableVectors totals = {};
  /// If set, the totals end here: squared_totals[k] += weights . totals[k]^2, and totals[k] = 0.
  /// Without `totals` the squares stand for them.
  double* squared_totals = nullptr;
};

struct PencilKernels {
  void (*combine)(const Combination& combination);
  void (*reflect)(const ReflectionStep& step);
  /// out = inverse(L D L') right, for each item of a padded length. See `Bidiagonal`.
  void (*solve_bidiagonal)(const double* below, const double* inverse, const Vectors& right,
                           Index length, const MutableVectors& out);
  /// out[i] += the sum over k of a[k][i] b[k][i], over a block.
  void (*add_products)(const Vectors& a, const Vectors& b, double* out);
  /// Replaces each x[k][i] of a block by scale / r, where r = 1 - weights[i] (x[k][i] + offset),
  /// or by zero unless r is at least `least`. Returns whether it wrote such a zero.
  bool (*invert_remainders)(const MutableVectors& x, const double* weights, double offset,
                            double scale, double least);
  void (*add_squared_errors)(const SquaredErrors& errors);
};

/// For the instruction set of `kernels()`.
const PencilKernels& pencil_kernels();

}  // namespace gramfit::detail

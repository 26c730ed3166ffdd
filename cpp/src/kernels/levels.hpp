// The hot loops over the levels of factors, compiled once per instruction set as `Kernels` are.
//
// They work on several columns at once, one to a SIMD lane. A "table" holds `width` doubles for
// each level, where `width` is 2, 4 or 8, and at most `LevelKernels::lanes`.
#pragma once

#include "kernels/kernels.hpp"

namespace gramfit::detail {

/// One factor's part in a pass: each row's level, a table to read, and a table to add to.
struct FactorTables {
  const std::int32_t* codes;
  const double* effects;
  double* sums;
  /// Whether the rows jump about in tables too large for the nearer caches.
  bool scattered = false;
};

/// Takes each factor's effects from a block of rows, and sums what is left by level.
struct RowPass {
  Index width;
  Index rows;
  /// For each lane: its cells, or null for zeros; and what to subtract from them.
  const double* const* columns;
  const double* shifts;
  /// Null means ones. A row of weight zero becomes zero, and its codes are not read.
  const double* weights;
  /// Their `effects` are all set or all null.
  const FactorTables* factors;
  Index factor_count;
  /// If set, the weighted squares are added here and the rows to `sums`. If not, each column's
  /// result goes to its padded vector in `out`, which may be the column itself.
  double* squares;
  double* const* out;
};

/// Centres the factors' effects within groups of consecutive cells, and sums them by level.
struct GroupPass {
  Index width;
  Index groups;
  /// Each group's first cell, and then where the last ends.
  const Index* starts;
  /// Of the cells. Null means ones.
  const double* weights;
  const double* inverse_masses;
  /// Null `effects` are zeros. With null `sums`, the negated means replace `totals`.
  const FactorTables* factors;
  Index factor_count;
  /// Null, or a table of what to subtract from each group's sum before taking its mean.
  double* totals;
};

/// Row k has the entries from `starts[k]` up to `starts[k + 1]`, and `diagonal[k]`.
struct SparseRows {
  Index rows;
  const Index* starts;
  const std::int32_t* columns;
  const double* values;
  const double* diagonal;
};

struct LevelKernels {
  Index lanes;

  void (*pass_rows)(const RowPass& pass);
  void (*pass_groups)(const GroupPass& pass);
  /// out += A table, given one triangle of a symmetric A.
  void (*add_symmetric)(const SparseRows& triangle, Index width, const double* table, double* out);
  /// Solves in place by an elimination, whose step k adds multiples of level `order[k]` to later
  /// ones. Its `diagonal` holds the inverses of the pivots.
  void (*substitute)(const SparseRows& steps, const std::int32_t* order, Index width,
                     double* table);
  /// out[lane] = the sum over levels of a * b, times each level's `scale` unless that is null.
  void (*dot)(Index levels, Index width, const double* a, const double* b, const double* scale,
              double* out);
  /// out = a + factors[lane] * b
  void (*add_scaled)(Index levels, Index width, const double* a, const double* factors,
                     const double* b, double* out);
};

/// Those of the same instruction set as `kernels()`.
const LevelKernels& level_kernels();

}  // namespace gramfit::detail

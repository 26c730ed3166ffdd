// The hot loops of many small fits, which are solved together, one to a SIMD lane. Like those of
// kernels.hpp, they are compiled once for each instruction set.
//
// They work in double on "sums": the lower triangle, row by row, of the weighted cross-products of
// [1, X - shift, y - shift]. The shift is one of the fit's own rows. So little cancels, and a
// constant column has sums of exactly zero.
#pragma once

#include "kernels/kernels.hpp"

namespace gramfit::detail {

enum class Verdict : std::uint8_t {
  /// The results are accurate, or are NaN for want of rows.
  complete,
  /// The same, but some coefficient is undetermined.
  partial,
  /// Rounding may have spoiled the results, which must be made again in another way.
  doubtful,
};

/// Least squares or ridge.
struct BatchModel {
  Index features;
  bool intercept;
  Index min_rows;
  /// Null, or what to add to each column's sum of squares.
  const double* ridge;
  /// Whether that is first multiplied by the column's variance, and by the total weight.
  bool times_variance;
  bool times_weight;
};

/// Where the results of consecutive fits go. `rows` is read, and not written.
struct BatchResults {
  double* coef;
  /// May be null.
  double* standard_error;
  /// Between the columns of those two.
  Index stride;
  double* intercept;
  double* r2;
  Index* rows;
  Verdict* verdict;
};

/// A record for each group: its shift, and then each row of its sums, all padded.
struct GroupRecords {
  double* cells;
  Index stride;
  /// Of [1 X y].
  Index width;
};

/// Some rows of one group.
struct GroupRun {
  const Index* rows;
  Index count;
  Index group;
};

/// Rows to add to their groups' sums, each in its turn.
struct GroupedRows {
  /// Padded vectors [1 x y], which are overwritten.
  MutableVectors rows;
  const double* weights;
  const GroupRun* runs;
  Index count;
  /// The input to come, in segments of `kAheadBytes`.
  Lookahead ahead;
};

inline constexpr Index kAheadBytes = 512;

/// Consecutive rows, as a vector for each column of [X y]. They may be read a register beyond
/// their end. A row of weight zero may hold NaN.
struct Stretch {
  const double* cells;
  Index stride;
  const double* weights;
  Index length;
};

/// Other columns for least squares: each column of X plus multiples of those before it.
struct BatchBasis {
  Index features;
  /// A square matrix T, by rows. It is lower triangular, with a unit diagonal.
  const double* factors;
  /// |T| times |the inverse of T|, which bounds the terms that cancel in each new column.
  const double* growth;
  /// The relative rounding error in the cells of X.
  double rounding;
};

/// Consecutive windows that have a row in common. Each is the end of `head`, then the `core`, and
/// then the start of `tail`, so that its sums need no subtraction.
struct WindowRun {
  /// The last `count` rows of the tail each end a window.
  Index count;
  /// Where each window starts. The first starts with the head. Padded with any values.
  const Index* starts;
  Stretch head;
  /// Null, or sums.
  const double* core;
  Stretch tail;
  /// The common row of [X y].
  const double* shift;
  /// Null, or the factor by which each window's weights are too large.
  const double* inflation;
  /// Each window's prediction of the row that follows it in the tail.
  double* forecast;
  /// Room for a vector for each of the sums, longer than the range of the starts by two registers.
  MutableVectors suffixes;
  /// Null, or the basis of the shift, the core and the rows, which are then already less the shift.
  /// Only the windows that are doubtful so far are fitted. The results are for X's own columns.
  const BatchBasis* basis;
  /// Null, or room for the factors that make the columns orthogonal in a window left doubtful.
  double* proposal;
};

struct BatchKernels {
  /// In doubles: the zeroed and aligned room that the solvers need.
  Index (*workspace)(Index features);
  /// Returns how many segments it prefetched.
  Index (*add_rows)(const GroupRecords& records, const GroupedRows& rows);
  void (*solve_groups)(const GroupRecords& records, Index count, const BatchModel& model,
                       const BatchResults& results, double* workspace);
  void (*solve_windows)(const WindowRun& run, const BatchModel& model, const BatchResults& results,
                        double* workspace);
  /// Writes the rows less the shift in a basis. Each cell is found in double-double.
  void (*rebase)(const BatchBasis& basis, const Stretch& rows, const double* shift,
                 const MutableVectors& out, double* workspace);
};

/// Those of the same instruction set as `kernels()`.
const BatchKernels& batch_kernels();

}  // namespace gramfit::detail

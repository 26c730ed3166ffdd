// The caller's predictors, whatever their storage, as the few operations that the solvers need.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "data/integers.hpp"
#include "gramfit/views.hpp"
#include "kernels/kernels.hpp"
#include "support/range.hpp"

namespace gramfit::detail {

class SparseMatrix;
class ThreadPool;

/// Every method may be called from several threads at once. A `shift` is null, or holds what to
/// subtract from each column of the whole matrix. Results are placed relative to the given range.
class Matrix {
 public:
  Matrix(Index rows, Index cols) : rows_(rows), cols_(cols) {}
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;
  virtual ~Matrix() = default;

  static std::unique_ptr<Matrix> of(const MatrixView& view);

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  /// The number of stored cells.
  [[nodiscard]] virtual Index cells() const = 0;
  /// The machine epsilon of each column's type, or `kExact`.
  [[nodiscard]] virtual std::vector<double> epsilon() const = 0;
  [[nodiscard]] virtual const SparseMatrix* sparse() const { return nullptr; }
  [[nodiscard]] virtual const MatrixView* dense() const { return nullptr; }

  /// Packs one padded vector for each column.
  virtual void read_columns(Range rows, Range cols, const double* shift, double* out,
                            Index stride) const = 0;
  /// Packs one padded vector for each row.
  virtual void read_rows(Range rows, Range cols, double* out, Index stride) const;

  /// A copy of some rows, in the given order, with the same storage and types.
  [[nodiscard]] virtual std::shared_ptr<const Matrix> take(std::span<const Index> rows,
                                                           ThreadPool& pool) const = 0;

  /// Whether these rows hold a 64-bit integer whose magnitude needs more than so many bits.
  [[nodiscard]] virtual bool has_integers_beyond(int /*bits*/, Range /*rows*/) const {
    return false;
  }
  /// Cells that are read without a shift are rounded to double. This calls `add(i, j, remainder)`
  /// with their rounding errors, and may skip those that are zero.
  template <class Add>
  void each_remainder(Range rows, Range cols, const Add& add) const {
    each_rounded_segment(rows, cols, [&](Range some, Index j, const double* remainders) {
      for (Index i = some.begin; i < some.end; ++i) add(i, j, remainders[i - some.begin]);
    });
  }

  /// For prefetching: appends segments of `bytes` each that cover these cells, if that is cheap.
  virtual void locate(Range /*rows*/, Range /*cols*/, Index /*bytes*/,
                      std::vector<const char*>& /*segments*/) const {}

  /// Whether traversal by blocks of rows has better locality than by blocks of columns.
  [[nodiscard]] virtual bool prefers_rows() const = 0;

  /// out[v] += (X - shift) coef[v], within these cells. `coef` runs over all columns.
  virtual void multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                        const MutableVectors& out) const = 0;
  /// How many rows make a task for `multiply`.
  [[nodiscard]] virtual Index rows_per_task() const = 0;

  struct Correlation {
    const double* shift;
    /// Padded, and starting at the first of the rows, as `row_mask` does.
    Vectors operands;
    MutableVectors out;
    /// As in `Contraction`.
    bool squares = false;
    /// Null, or padded ones and zeros: rows marked zero may hold NaN.
    const double* row_mask = nullptr;
    /// Unless set, the shift is small enough to subtract after multiplying.
    bool large_mean = true;
  };
  /// out[v] += (X - shift)' operands[v], within these cells.
  virtual void correlate(Range rows, Range cols, const Correlation& job) const = 0;
  /// How many columns make a task for `correlate`.
  [[nodiscard]] virtual Index cols_per_task() const = 0;

 protected:
  using RoundedSegment = std::function<void(Range, Index, const double*)>;
  /// Gives the remainders of each segment of a column that has any.
  virtual void each_rounded_segment(Range /*rows*/, Range /*cols*/,
                                    const RoundedSegment& /*take*/) const {}

 private:
  Index rows_;
  Index cols_;
};

}  // namespace gramfit::detail

// The caller's predictors, whatever their storage, as the few operations that the solvers need.
#pragma once

#include <memory>
#include <vector>

#include "gramfit/views.hpp"
#include "kernels/kernels.hpp"
#include "support/range.hpp"

namespace gramfit::detail {

class SparseMatrix;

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
  /// The machine epsilon of each column's type.
  [[nodiscard]] virtual std::vector<double> epsilon() const = 0;
  [[nodiscard]] virtual const SparseMatrix* sparse() const { return nullptr; }
  [[nodiscard]] virtual const MatrixView* dense() const { return nullptr; }

  /// Packs one padded line for each column.
  virtual void read_columns(Range rows, Range cols, const double* shift, double* out,
                            Index stride) const = 0;
  /// Packs one padded line for each row.
  virtual void read_rows(Range rows, Range cols, double* out, Index stride) const;
  /// Appends stretches of `bytes` each that cover these cells, where that can be done cheaply.
  virtual void locate(Range /*rows*/, Range /*cols*/, Index /*bytes*/,
                      std::vector<const char*>& /*stretches*/) const {}

  /// Whether a stretch of rows lies together better than a stretch of columns does.
  [[nodiscard]] virtual bool goes_by_rows() const = 0;

  /// out[v] += (X - shift) coef[v], within these cells. `coef` runs over all columns.
  virtual void multiply(Range rows, Range cols, const double* shift, const Lines& coef,
                        const MutableLines& out) const = 0;
  /// How many rows make a task for `multiply`.
  [[nodiscard]] virtual Index rows_per_task() const = 0;

  struct Correlation {
    const double* shift;
    /// Padded, and starting at the first of the rows, as `readable` does.
    Lines vectors;
    MutableLines out;
    /// As in `Contraction`.
    bool squares = false;
    /// Null, or padded ones and zeros: rows marked zero may hold NaN.
    const double* readable = nullptr;
    /// Unless set, the shift is small enough to subtract after multiplying.
    bool distant = true;
  };
  /// out[v] += (X - shift)' vectors[v], within these cells.
  virtual void correlate(Range rows, Range cols, const Correlation& job) const = 0;
  /// How many columns make a task for `correlate`.
  [[nodiscard]] virtual Index cols_per_task() const = 0;

 private:
  Index rows_;
  Index cols_;
};

}  // namespace gramfit::detail

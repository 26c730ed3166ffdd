// Dense blocks of any element type and layout, read in place.
#pragma once

#include "data/matrix.hpp"

namespace gramfit::detail {

class DenseMatrix final : public Matrix {
 public:
  explicit DenseMatrix(MatrixView view);

  [[nodiscard]] Index cells() const override { return rows() * cols(); }
  [[nodiscard]] std::vector<double> epsilon() const override;
  [[nodiscard]] const MatrixView* dense() const override { return &view_; }

  void read_columns(Range rows, Range cols, const double* shift, double* out,
                    Index stride) const override;
  void read_rows(Range rows, Range cols, double* out, Index stride) const override;
  [[nodiscard]] std::shared_ptr<const Matrix> take(std::span<const Index> rows,
                                                   ThreadPool& pool) const override;
  [[nodiscard]] bool has_integers_beyond(int bits, Range rows) const override;
  void locate(Range rows, Range cols, Index bytes,
              std::vector<const char*>& segments) const override;

  [[nodiscard]] bool prefers_rows() const override;
  void multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                const MutableVectors& out) const override;
  [[nodiscard]] Index rows_per_task() const override;
  void correlate(Range rows, Range cols, const Correlation& job) const override;
  [[nodiscard]] Index cols_per_task() const override;

 protected:
  void each_rounded_segment(Range rows, Range cols, const RoundedSegment& take) const override;

 private:
  /// Calls `body(part, first_column)` on the part of these cells in each block. Unless `join`, a
  /// column that is stored in pieces gives only its first piece.
  template <class Body>
  void each_part(Range rows, Range cols, const Body& body, bool join = true) const;

  MatrixView view_;
  bool has_long_integers_;
};

/// In bytes.
Index size_of(Element element);
/// Some cells of a view that is not in pieces.
DenseView slice(DenseView view, Range rows, Range cols);
double epsilon_of(Element element);

}  // namespace gramfit::detail

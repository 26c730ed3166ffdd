// A matrix that is never stored: its cells are worked out whenever they are read.
#pragma once

#include <utility>

#include "data/matrix.hpp"
#include "gramfit/plan.hpp"

namespace gramfit::detail {

class ComputedMatrix final : public Matrix {
 public:
  /// Packs one padded vector for each column. Where `low` is set, it also gets the rounding errors.
  using Compute = std::function<void(Range rows, Range cols, const MutableVectors& out)>;

  /// In standard precision, the rounding errors are never asked for.
  ComputedMatrix(Index rows, Index cols, Precision precision, Compute compute)
      : Matrix(rows, cols), precision_(precision), compute_(std::move(compute)) {}

  [[nodiscard]] Index cells() const override { return rows() * cols(); }
  [[nodiscard]] std::vector<double> epsilon() const override;
  void read_columns(Range rows, Range cols, const double* shift, double* out,
                    Index stride) const override;
  [[nodiscard]] std::shared_ptr<const Matrix> take(std::span<const Index> rows,
                                                   ThreadPool& pool) const override;

  [[nodiscard]] bool prefers_rows() const override { return true; }
  void multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                const MutableVectors& out) const override;
  [[nodiscard]] Index rows_per_task() const override { return 4096; }
  void correlate(Range rows, Range cols, const Correlation& job) const override;
  [[nodiscard]] Index cols_per_task() const override { return cols(); }

 protected:
  void each_rounded_segment(Range rows, Range cols, const RoundedSegment& take) const override;

 private:
  /// Calls `body(matrix)` on a stored copy of these cells.
  template <class Body>
  void with_copy(Range rows, Range cols, const Body& body) const;

  Precision precision_;
  Compute compute_;
};

}  // namespace gramfit::detail

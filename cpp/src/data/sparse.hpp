// Sparse matrices: checked, put in order, and held by rows or by columns as the work requires.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "data/matrix.hpp"

namespace gramfit::detail {

/// Lines of entries. Indices and values point into the caller's arrays where those are usable as
/// they are, and otherwise into the copies held here.
struct Compressed {
  using Position = std::uint32_t;

  Compressed() = default;
  Compressed(Compressed&&) = default;
  Compressed& operator=(Compressed&&) = default;

  [[nodiscard]] Index lines() const { return std::ssize(starts) - 1; }
  [[nodiscard]] Range entries(Index line) const { return {starts[line], starts[line + 1]}; }
  /// The same matrix by the other axis, with sorted indices and duplicates added up.
  [[nodiscard]] Compressed transposed() const;

  Index length = 0;
  std::vector<Index> starts;
  const Position* indices = nullptr;
  const double* values = nullptr;
  std::vector<Position> own_indices;
  std::vector<double> own_values;
};

class SparseMatrix final : public Matrix {
 public:
  /// Throws `InvalidInput` if the index arrays are malformed.
  explicit SparseMatrix(const SparseView& view);

  [[nodiscard]] Index cells() const override { return cells_; }
  [[nodiscard]] std::vector<double> epsilon() const override;
  [[nodiscard]] const SparseMatrix* sparse() const override { return this; }

  /// Both have sorted indices and no duplicates.
  [[nodiscard]] const Compressed& by_rows() const { return ordered(true); }
  [[nodiscard]] const Compressed& by_columns() const { return ordered(false); }

  void read_columns(Range rows, Range cols, const double* shift, double* out,
                    Index stride) const override;
  void multiply(Range rows, const double* shift, const Lines& coef,
                const MutableLines& out) const override;
  [[nodiscard]] Index rows_per_task() const override;
  void correlate(Range cols, const Correlation& job) const override;
  [[nodiscard]] Index cols_per_task() const override;

 private:
  [[nodiscard]] const Compressed& ordered(bool rows) const;
  [[nodiscard]] const std::vector<Index>& full_columns() const;
  void add_product(Range rows, const double* factors, double* sums) const;

  Element element_;
  Index cells_ = 0;
  /// The input's own arrangement, and the other one, made on first use.
  bool given_by_rows_;
  Compressed given_;
  mutable Compressed other_;
  mutable std::once_flag transposing_;
  mutable std::vector<Index> full_columns_;
  mutable std::once_flag counting_;
};

}  // namespace gramfit::detail

// Sparse matrices: checked, put in order, and held by rows or by columns as the work requires.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "data/matrix.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {

/// Two operands' elements, which share a SIMD register and a cache line.
using Double2 [[gnu::vector_size(16)]] = double;

/// The hardware's own prefetching falls behind a loop that also reads at random. The address may
/// lie outside the array.
inline void prefetch_bytes(const void* array, Index offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic would be undefined there
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(array) + offset));
}

/// CSR or CSC storage. The outer index counts rows in CSR and columns in CSC; `length` is the inner
/// size. Indices and values point into the caller's arrays if possible, and otherwise into copies.
struct Compressed {
  using Position = std::uint32_t;
  using Positions = std::vector<Position, AlignedAllocator<Position>>;

  Compressed() = default;
  Compressed(Compressed&&) = default;
  Compressed& operator=(Compressed&&) = default;

  [[nodiscard]] Index outer_size() const { return std::ssize(starts) - 1; }
  [[nodiscard]] Range entries(Index outer) const { return {starts[outer], starts[outer + 1]}; }
  /// The entries whose inner indices, which must be sorted, lie in a range.
  [[nodiscard]] Range entries(Index outer, Range wanted) const {
    const Range all = entries(outer);
    if (wanted.size() == length) return all;
    const auto bound = [&](Index index) -> Index {
      if (index == 0 || index == length) return index == 0 ? all.begin : all.end;
      return std::lower_bound(indices + all.begin, indices + all.end, index) - indices;
    };
    return {bound(wanted.begin), bound(wanted.end)};
  }
  void prefetch(Index entry) const {
    prefetch_bytes(indices, entry * Index{sizeof(Position)});
    prefetch_bytes(values, entry * Index{sizeof(double)});
  }
  /// The transpose of a range of inner indices. Its own inner indices are sorted.
  [[nodiscard]] Compressed transposed(Range wanted) const;

  Index length = 0;
  std::vector<Index> starts;
  const Position* indices = nullptr;
  const double* values = nullptr;
  Positions own_indices;
  Array own_values;
};

class SparseMatrix final : public Matrix {
 public:
  /// Throws `InvalidInput` if the index arrays are malformed.
  explicit SparseMatrix(const SparseView& view);
  /// From rows or columns that are in order already.
  SparseMatrix(Compressed entries, bool by_rows, std::vector<double> epsilon);

  [[nodiscard]] Index cells() const override { return cells_; }
  [[nodiscard]] std::vector<double> epsilon() const override { return epsilon_; }
  [[nodiscard]] const SparseMatrix* sparse() const override { return this; }

  /// Both have sorted indices and no duplicates.
  [[nodiscard]] const Compressed& by_rows() const { return ordered(true); }
  [[nodiscard]] const Compressed& by_columns() const { return ordered(false); }
  /// Those with no implicit zeros.
  [[nodiscard]] const std::vector<Index>& full_columns() const;
  /// These rows in CSR, without transposing the whole matrix.
  [[nodiscard]] Compressed some_rows(Range rows) const;

  void read_columns(Range rows, Range cols, const double* shift, double* out,
                    Index stride) const override;
  void read_rows(Range rows, Range cols, double* out, Index stride) const override;
  [[nodiscard]] std::shared_ptr<const Matrix> take(std::span<const Index> rows,
                                                   ThreadPool& pool) const override;
  [[nodiscard]] bool prefers_rows() const override;
  void multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                const MutableVectors& out) const override;
  [[nodiscard]] Index rows_per_task() const override;
  void correlate(Range rows, Range cols, const Correlation& job) const override;
  [[nodiscard]] Index cols_per_task() const override;

 private:
  [[nodiscard]] const Compressed& ordered(bool rows) const;
  /// Calls `body(i, j, value)` on these cells, counting rows and columns from the first of them.
  template <class Body>
  void each_entry(Range rows, Range cols, const Body& body) const;
  template <bool Masked>
  void correlate_centred(Range rows, Range cols, const Correlation& job) const;

  std::vector<double> epsilon_;
  Index cells_ = 0;
  /// The input's storage order, and the other order, which is made on first use.
  bool given_by_rows_;
  Compressed given_;
  mutable Compressed other_;
  mutable std::once_flag transposing_;
  mutable std::vector<Index> full_columns_;
  mutable std::once_flag counting_;
};

}  // namespace gramfit::detail

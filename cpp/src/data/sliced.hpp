// A copy of a sparse matrix for repeated products, in the sliced ELLPACK format.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "data/sparse.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// The rows are cut into panels. Within one, the stored rows or columns ("lines") are sorted by
/// length, and go eight at a time. That spares the mispredicted branch at the end of each line,
/// which is most of the cost of a product in CSR or CSC.
class SlicedMatrix {
 public:
  /// `shift` is null, or holds what to subtract from the stored entries of each column.
  SlicedMatrix(const SparseMatrix& matrix, const double* shift, Index parts, ThreadPool& pool);

  /// Each is a task, of about equal work.
  [[nodiscard]] Index parts() const { return parts_; }
  [[nodiscard]] Range panels(Index part) const {
    return {part * std::ssize(panels_) / parts_, (part + 1) * std::ssize(panels_) / parts_};
  }
  [[nodiscard]] Range rows(Index panel) const { return panels_[panel].rows; }

  /// `T` is `double` or `Double2`. Vectors over rows start at the panel's first.
  /// out += X coef
  template <class T>
  void multiply(Index panel, const T* coef, T* out) const;
  /// out += X' vector
  template <class T>
  void correlate(Index panel, const T* vector, T* out) const;

 private:
  static constexpr int kLines = 8;

  /// The next entry of each line in a slice. Lines that have ended hold zeros.
  template <class Position>
  struct Step {
    std::array<double, kLines> values;
    std::array<Position, kLines> inner;
  };

  struct Slice {
    std::array<Compressed::Position, kLines> outer;
    Compressed::Position steps;
  };
  struct Panel {
    Range rows;
    Index first_step;
    std::vector<Slice> slices;
  };

  /// For each panel, and then for the end: where it begins in each column.
  [[nodiscard]] std::vector<Index> cut_columns(const Compressed& columns, ThreadPool& pool) const;
  template <class Position>
  void copy(const Compressed& entries, const double* shift, ThreadPool& pool);
  template <class Body>
  void with_steps(const Panel& panel, const Body& body) const;
  /// out[outer] += line . vector
  template <class T>
  void gather(const Panel& panel, Index ahead, const T* vector, T* out) const;
  /// out += the sum of factors[outer] line
  template <class T>
  void scatter(const Panel& panel, Index ahead, const T* factors, T* out) const;

  bool by_rows_;
  Index parts_;
  std::vector<Panel> panels_;
  /// Whether the inner indices take 16 bits, or 32.
  bool narrow_;
  /// The steps of all panels. Unlike a vector, it is not cleared first.
  std::shared_ptr<void> storage_;
};

}  // namespace gramfit::detail

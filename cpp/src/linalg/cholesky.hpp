// A Cholesky factor in double precision, built on the product kernel.
#pragma once

#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// A lower triangle, row by row: first a positive definite matrix, then its factor L.
class Cholesky {
 public:
  explicit Cholesky(Index size)
      : size_(size), stride_(vector_stride(size)), cells_(size * stride_) {}

  [[nodiscard]] Index size() const { return size_; }
  MutableVectors vectors() { return {cells_.data(), stride_, size_}; }
  double* row(Index i) { return &cells_[i * stride_]; }
  [[nodiscard]] const double* row(Index i) const { return &cells_[i * stride_]; }

  /// Factors in place. Gives up, returning false, at a squared pivot below `least_pivot`. One that
  /// is below `floor` is raised to it.
  bool factor(double least_pivot, ThreadPool& pool, double floor = 0);

  /// Adds rows, for the caller to fill with those of the matrix.
  void grow(Index size);
  /// As `factor`, where the rows before `first` are those of the factor already.
  bool factor_from(Index first, double least_pivot, ThreadPool& pool);

  /// Extends the factor, given the new matrix row up to its diagonal. Gives up as `factor` does.
  bool append(const double* cells, double least_pivot);
  /// Makes this the factor of the matrix without one row and its column.
  void remove(Index index);

  /// x := inverse(L) x
  void solve_lower(double* x) const;
  /// x := inverse(L') x
  void solve_upper(double* x) const;
  /// x := inverse(L L') x
  void solve(double* x) const {
    solve_lower(x);
    solve_upper(x);
  }

  /// An estimate, from above and usually within a factor of two, for L L'.
  [[nodiscard]] double least_eigenvalue() const;

 private:
  Index size_;
  Index stride_;
  Array cells_;
};

}  // namespace gramfit::detail

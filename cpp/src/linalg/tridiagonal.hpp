// A symmetric matrix A as Q T Q', with Q orthogonal and T tridiagonal. Then a I + b A has the same
// Q for every a and b, and is solved in O(size), with no need to iterate to eigenvectors.
#pragma once

#include "linalg/cholesky.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

/// a I + b T, positive definite, as L D L' with ones on the diagonal of L.
struct Bidiagonal {
  /// x := inverse(L D L') x
  void solve(double* x) const;
  /// The same for `length` items, where vector k holds the k-th coordinate of each.
  void solve(const Vectors& right, Index length, const MutableVectors& out) const;
  /// z' inverse(L D L') z, for each item z of a block.
  void norms(const Vectors& block, double* out) const;

  /// The subdiagonal of L, indexed by row, and the inverse of D.
  Array below;
  Array inverse;
};

class Tridiagonal {
 public:
  /// By Householder reflections, stored in place. Each takes one pass over the matrix.
  Tridiagonal(Cholesky matrix, ThreadPool& pool);

  [[nodiscard]] Index size() const { return cells_.size(); }
  [[nodiscard]] const Array& diagonal() const { return diagonal_; }
  /// Indexed by row.
  [[nodiscard]] const Array& subdiagonal() const { return subdiagonal_; }
  [[nodiscard]] Array eigenvalues() const;
  [[nodiscard]] Bidiagonal factor(double a, double b) const;

  /// x := Q' x, for `length` items x. Vector k holds the k-th coordinate of each, padded.
  void rotate(const MutableVectors& items, Index length, ThreadPool& pool) const;

 private:
  /// Turns a row into its reflection.
  void take_row(Index i);

  /// Row i holds the v of a reflection I - v v', which is zero from column i on.
  Cholesky cells_;
  Array diagonal_;
  Array subdiagonal_;
  /// The reflections are applied in panels. Row i holds the products of its v with its panel's.
  VectorBuffer overlaps_;
};

}  // namespace gramfit::detail

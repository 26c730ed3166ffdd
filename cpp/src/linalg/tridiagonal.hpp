// A symmetric matrix A as Q T Q', with Q orthogonal and T tridiagonal. Then a I + b A has the same
// Q for every a and b, and is solved in O(size), with no need to iterate to eigenvectors.
#pragma once

#include "linalg/cholesky.hpp"

namespace gramfit::detail {

/// a I + b T, positive definite, as L D L' with ones on the diagonal of L.
struct Bidiagonal {
  /// x := inverse(L D L') x
  void solve(double* x) const;

  /// The subdiagonal of L, indexed by row, and the inverse of D.
  Array below;
  Array inverse;
};

class Tridiagonal {
 public:
  /// By Householder reflections, stored in place. Eigen::Tridiagonalization takes 1.3 to 1.8 times
  /// as long at sizes 200 to 1,000 on AVX-512, and cannot be interrupted.
  Tridiagonal(Cholesky matrix, ThreadPool& pool);

  /// For each vector, x := Q' x
  void rotate(const MutableVectors& vectors, ThreadPool& pool) const;
  [[nodiscard]] Bidiagonal factor(double a, double b) const;

 private:
  /// Row i, left of the diagonal, holds a v for the reflection I - v v'.
  Cholesky cells_;
  Array subdiagonal_;
};

}  // namespace gramfit::detail

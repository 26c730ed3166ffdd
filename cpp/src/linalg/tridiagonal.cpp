#include "linalg/tridiagonal.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gramfit::detail {

void Bidiagonal::solve(double* x) const {
  const Index size = std::ssize(below);
  for (Index k = 1; k < size; ++k) x[k] -= below[k] * x[k - 1];
  for (Index k = size - 1; k >= 0; --k) {
    x[k] = x[k] * inverse[k] - (k + 1 < size ? below[k + 1] * x[k + 1] : 0);
  }
}

Tridiagonal::Tridiagonal(Cholesky matrix, ThreadPool& pool)
    : cells_(std::move(matrix)), subdiagonal_(cells_.size()) {
  const Kernels& kernel = kernels();
  Array product(cells_.size());
  for (Index i = cells_.size() - 1; i > 0; --i) {
    pool.poll();
    double* v = cells_.row(i);
    double largest = 0;
    for (Index j = 0; j < i; ++j) largest = std::max(largest, std::abs(v[j]));
    if (largest == 0) continue;
    for (Index j = 0; j < i; ++j) v[j] /= largest;
    const double length = std::copysign(std::sqrt(kernel.dot(v, v, i)), v[i - 1]);
    subdiagonal_[i] = -length * largest;
    v[i - 1] += length;
    const double scale = 1 / std::sqrt(length * v[i - 1]);
    for (Index j = 0; j < i; ++j) v[j] *= scale;

    for (Index j = 0; j < i; ++j) {
      product[j] = kernel.dot(cells_.row(j), v, j + 1);
      kernel.add_scaled(product.data(), v[j], cells_.row(j), j);
    }
    kernel.add_scaled(product.data(), -kernel.dot(v, product.data(), i) / 2, v, i);
    for (Index j = i - 1; j >= 0; --j) {
      kernel.add_scaled(cells_.row(j), -v[j], product.data(), j + 1);
      kernel.add_scaled(cells_.row(j), -product[j], v, j + 1);
    }
  }
}

void Tridiagonal::rotate(const MutableVectors& vectors, ThreadPool& pool) const {
  const Kernels& kernel = kernels();
  pool.split(vectors.count, std::max<Index>(16, 1'000'000 / (cells_.size() * cells_.size())),
             [&](Range range) {
               for (Index i = cells_.size() - 1; i > 0; --i) {
                 for (Index l = range.begin; l < range.end; ++l) {
                   double* x = vectors.high + l * vectors.stride;
                   const double projection = kernel.dot(x, cells_.row(i), i);
                   if (projection != 0) kernel.add_scaled(x, -projection, cells_.row(i), i);
                 }
               }
             });
}

Bidiagonal Tridiagonal::factor(double a, double b) const {
  Bidiagonal result{Array(cells_.size()), Array(cells_.size())};
  for (Index k = 0; k < cells_.size(); ++k) {
    if (k > 0) result.below[k] = b * subdiagonal_[k] * result.inverse[k - 1];
    result.inverse[k] = 1 / (a + b * cells_.row(k)[k] - result.below[k] * (b * subdiagonal_[k]));
  }
  return result;
}

}  // namespace gramfit::detail

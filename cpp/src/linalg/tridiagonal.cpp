#include "linalg/tridiagonal.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "kernels/pencil.hpp"
#include "linalg/lanczos.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kPanel = 24;
/// A pass over the matrix is cut into parts of at least so many cells.
constexpr Index kCellsPerPart = 60'000;
constexpr Index kMostParts = 16;

Index parts_for(Index rows) {
  const Index parts = std::clamp<Index>(rows * rows / (2 * kCellsPerPart), 1, kMostParts);
  return static_cast<Index>(std::bit_floor<std::uint64_t>(parts));
}

/// Where a part starts, for all to have as many cells.
Index first_row(Index part, Index parts, Index rows) {
  const double share = std::sqrt(static_cast<double>(part) / static_cast<double>(parts));
  return std::min(padded(static_cast<Index>(share * static_cast<double>(rows))), rows);
}

}  // namespace

void Bidiagonal::solve(double* x) const {
  const Index last = std::ssize(below) - 1;
  double unknown = x[0];
  for (Index k = 1; k <= last; ++k) x[k] = unknown = x[k] - below[k] * unknown;
  x[last] = unknown *= inverse[last];
  for (Index k = last - 1; k >= 0; --k) x[k] = unknown = x[k] * inverse[k] - below[k + 1] * unknown;
}

void Bidiagonal::solve(const Vectors& right, Index length, const MutableVectors& out) const {
  pencil_kernels().solve_bidiagonal(below.data(), inverse.data(), right, padded(length), out);
}

void Bidiagonal::norms(const Vectors& block, double* out) const {
  kernels().bidiagonal_norms(block, kBlockRows, below.data(), inverse.data(), out);
}

Tridiagonal::Tridiagonal(Cholesky matrix, ThreadPool& pool)
    : cells_(std::move(matrix)),
      diagonal_(size()),
      subdiagonal_(size()),
      overlaps_(size(), kPanel) {
  const Kernels& kernel = kernels();
  for (Index i = 0; i < size(); ++i) {
    for (Index j = i / kPadding * kPadding; j < i; ++j) cells_.row(j)[i] = cells_.row(i)[j];
  }
  // One reflection's update, by v and w, waits for the pass that multiplies by the next.
  Array w(padded(size()));
  const double* v = w.data();
  VectorBuffer products(parts_for(size()), size());
  for (Index i = size() - 1; i >= 0; --i) {
    pool.poll();
    double* u = cells_.row(i);
    kernel.add_scaled(u, -v[i], w.data(), i + 1);
    kernel.add_scaled(u, -w[i], v, i + 1);
    take_row(i);
    const Index parts = parts_for(i);
    pool.split(parts, 1, [&](Range part) {
      double* product = products[part.begin];
      std::fill_n(product, padded(i), 0.0);
      pencil_kernels().reflect({cells_.vectors(), first_row(part.begin, parts, i),
                                first_row(part.end, parts, i), v, w.data(), u, product});
    });
    std::copy_n(products[0], i, w.begin());
    w[i] = 0;
    for (Index part = 1; part < parts; ++part) kernel.add_scaled(w.data(), 1, products[part], i);
    kernel.add_scaled(w.data(), -kernel.dot(u, w.data(), i) / 2, u, i);
    v = u;
  }
  for (Index b = 0; b * kPanel < size(); ++b) {
    const Range panel = piece(b, kPanel, size());
    const Vectors own{cells_.row(panel.begin), cells_.vectors().stride, panel.size()};
    kernel.multiply({own,
                     own,
                     padded(panel.end),
                     {overlaps_[panel.begin], overlaps_.stride(), own.count},
                     true});
  }
}

void Tridiagonal::take_row(Index i) {
  double* v = cells_.row(i);
  diagonal_[i] = v[i];
  std::fill(v + i, v + padded(std::min(i + kPanel, size())), 0.0);
  double largest = 0;
  for (Index j = 0; j < i; ++j) largest = std::max(largest, std::abs(v[j]));
  if (largest == 0) return;
  for (Index j = 0; j < i; ++j) v[j] /= largest;
  const double length = std::copysign(std::sqrt(kernels().dot(v, v, i)), v[i - 1]);
  subdiagonal_[i] = -length * largest;
  v[i - 1] += length;
  const double scale = 1 / std::sqrt(length * v[i - 1]);
  for (Index j = 0; j < i; ++j) v[j] *= scale;
}

void Tridiagonal::rotate(const MutableVectors& items, Index length, ThreadPool& pool) const {
  using enum Combination::Use;
  const auto combine = pencil_kernels().combine;
  const Index stride = vector_stride(size());
  pool.split(length, kBlockRows * (1 + 20'000 / (size() * size())), [&](Range some) {
    const Index width = padded(some.size());
    double* x = items.high + some.begin;
    VectorBuffer along(kPanel, width);
    const Index pitch = along.stride();
    for (Index b = (size() - 1) / kPanel; b >= 0; --b) {
      const Range panel = piece(b, kPanel, size());
      const Index count = panel.size();
      const double* v = cells_.row(panel.begin);
      combine(
          {v, stride, 1, {x, items.stride, panel.end}, {along[0], pitch, count}, assign, width});
      // Each reflection meets the items as those after it in the panel have left them.
      for (Index k = count - 1; k > 0; --k) {
        combine({overlaps_[panel.begin + k],
                 1,
                 0,
                 {along[k], pitch, 1},
                 {along[0], pitch, k},
                 subtract,
                 width});
      }
      combine(
          {v, 1, stride, {along[0], pitch, count}, {x, items.stride, panel.end}, subtract, width});
      pool.poll();
    }
  });
}

Array Tridiagonal::eigenvalues() const {
  return tridiagonal_eigenvalues(diagonal_, std::span(subdiagonal_).subspan(1));
}

Bidiagonal Tridiagonal::factor(double a, double b) const {
  Bidiagonal result{Array(size()), Array(size())};
  for (Index k = 0; k < size(); ++k) {
    if (k > 0) result.below[k] = b * subdiagonal_[k] * result.inverse[k - 1];
    result.inverse[k] = 1 / (a + b * diagonal_[k] - result.below[k] * (b * subdiagonal_[k]));
  }
  return result;
}

}  // namespace gramfit::detail

#include "linalg/cholesky.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

namespace gramfit::detail {
namespace {

constexpr Index kBlock = 24;
constexpr Index kRowsPerTask = 96;

using Block = std::array<double, kBlock * kBlock>;

/// Factors a diagonal block minus `update`, and writes the inverse of its factor.
bool factor_block(Cholesky& matrix, Range block, const Block& update, double least_pivot,
                  Block& inverse) {
  inverse.fill(0);
  for (Index i = 0; i < block.size(); ++i) {
    double* row = matrix.row(block.begin + i) + block.begin;
    for (Index j = 0; j <= i; ++j) {
      const double* above = matrix.row(block.begin + j) + block.begin;
      double rest = row[j] - update[i * kBlock + j];
      for (Index k = 0; k < j; ++k) rest -= row[k] * above[k];
      if (j == i && !(rest > least_pivot)) return false;
      row[j] = j < i ? rest * inverse[j * kBlock + j] : std::sqrt(rest);
    }
    double* own = &inverse[i * kBlock];
    own[i] = 1 / row[i];
    for (Index k = 0; k < i; ++k) {
      kernels().add_scaled(own, -row[k] * own[i], &inverse[k * kBlock], k + 1);
    }
  }
  return true;
}

struct Rotation {
  double cosine;
  double sine;
};

/// Moves N rows from `first + 1` up by one, and zeroes their column `removed` by Givens rotations.
/// Each row is one long dependency chain, so the N are interleaved.
template <Index N>
void shift_rows(Cholesky& factor, Index first, Index removed, std::vector<Rotation>& rotations) {
  std::array<double, N> carried{};
  std::array<double*, N + 1> rows{factor.row(first)};
  for (Index i = 0; i < N; ++i) {
    rows[i + 1] = factor.row(first + i + 1);
    carried[i] = rows[i + 1][removed];
    std::copy_n(rows[i + 1], removed, rows[i]);
  }
  const auto rotate = [&](Index i, Index j, Rotation by) {
    const double next = rows[i + 1][j + 1];
    rows[i][j] = by.cosine * carried[i] + by.sine * next;
    carried[i] = by.cosine * next - by.sine * carried[i];
  };
  for (Index j = removed; j < first; ++j) {
    const Rotation by = rotations[j];
    for (Index i = 0; i < N; ++i) rotate(i, j, by);
  }
  for (Index i = 0; i < N; ++i) {
    const Index last = first + i;
    for (Index j = first; j < last; ++j) rotate(i, j, rotations[j]);
    const double pivot = rows[i + 1][last + 1];
    rows[i][last] = std::sqrt(carried[i] * carried[i] + pivot * pivot);
    rotations[last] = {carried[i] / rows[i][last], pivot / rows[i][last]};
  }
}

}  // namespace

bool Cholesky::append(const double* cells, double least_pivot) {
  if ((size_ + 1) * stride_ > std::ssize(cells_)) {
    Cholesky larger(size_ + size_ / 2 + 16);
    for (Index i = 0; i < size_; ++i) std::copy_n(row(i), i + 1, larger.row(i));
    larger.size_ = size_;
    *this = std::move(larger);
  }
  double* last = row(size_);
  std::copy_n(cells, size_, last);
  solve_lower(last);
  const double pivot = cells[size_] - kernels().dot(last, last, size_);
  if (!(pivot > least_pivot)) return false;
  last[size_++] = std::sqrt(pivot);
  return true;
}

void Cholesky::remove(Index index) {
  constexpr Index kInterleaved = 4;
  std::vector<Rotation> rotations(--size_);
  Index i = index;
  for (; i + kInterleaved <= size_; i += kInterleaved)
    shift_rows<kInterleaved>(*this, i, index, rotations);
  for (; i < size_; ++i) shift_rows<1>(*this, i, index, rotations);
}

bool Cholesky::factor(double least_pivot, ThreadPool& pool) {
  for (Index b = 0; b * kBlock < size_; ++b) {
    const Range block = piece(b, kBlock, size_);
    const Vectors pivots{row(block.begin), stride_, block.size()};
    Block update{};
    kernels().multiply({pivots, pivots, block.begin, {update.data(), kBlock, kBlock}, true});
    Block inverse;
    if (!factor_block(*this, block, update, least_pivot, inverse)) return false;

    const Index below = size_ - block.end;
    if (below == 0) break;
    pool.poll();
    const auto eliminate = [&](Range rows) {
      const Index first = block.end + rows.begin;
      alignas(64) std::array<double, kRowsPerTask * kBlock> rest{};
      const MutableVectors scratch{rest.data(), kBlock, rows.size()};
      kernels().multiply({{row(first), stride_, rows.size()}, pivots, block.begin, scratch});
      for (Index i = 0; i < rows.size(); ++i) {
        double* cells = row(first + i) + block.begin;
        for (Index j = 0; j < kBlock; ++j) {
          rest[i * kBlock + j] = std::exchange(cells[j], 0) - rest[i * kBlock + j];
        }
      }
      kernels().multiply({{rest.data(), kBlock, rows.size()},
                          {inverse.data(), kBlock, kBlock},
                          kBlock,
                          {row(first) + block.begin, stride_, rows.size()}});
    };
    if (size_ >= 400) {
      pool.split(below, kRowsPerTask, eliminate);
    } else {
      for (Index t = 0; t * kRowsPerTask < below; ++t) eliminate(piece(t, kRowsPerTask, below));
    }
  }
  return true;
}

void Cholesky::solve_lower(double* x) const {
  const auto dot = kernels().dot;
  for (Index i = 0; i < size_; ++i) x[i] = (x[i] - dot(row(i), x, i)) / row(i)[i];
}

void Cholesky::solve_upper(double* x) const {
  const auto add_scaled = kernels().add_scaled;
  for (Index i = size_ - 1; i >= 0; --i) {
    x[i] /= row(i)[i];
    add_scaled(x, -x[i], row(i), i);
  }
}

double Cholesky::least_eigenvalue() const {
  // Inverse iteration, from LINPACK's start: signs chosen so that the first solve grows.
  Array x(size_);
  for (Index i = 0; i < size_; ++i) {
    const double rest = -kernels().dot(row(i), x.data(), i);
    x[i] = (rest + std::copysign(1.0, rest)) / row(i)[i];
  }
  solve_upper(x.data());
  const double before = std::sqrt(kernels().dot(x.data(), x.data(), size_));
  solve(x.data());
  return before / std::sqrt(kernels().dot(x.data(), x.data(), size_));
}

}  // namespace gramfit::detail

#include "linalg/cholesky.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "linalg/strips.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kBlock = 24;
constexpr Index kRowsPerTask = 96;
constexpr Index kBand = 5 * kBlock;

using Block = std::array<double, kBlock * kBlock>;

/// Factors a diagonal block minus `update`, and writes the inverse of its factor.
bool factor_block(Cholesky& matrix, Range block, const Block& update, double least_pivot,
                  double floor, Block& inverse) {
  inverse.fill(0);
  for (Index i = 0; i < block.size(); ++i) {
    double* row = matrix.row(block.begin + i) + block.begin;
    for (Index j = 0; j <= i; ++j) {
      const double* above = matrix.row(block.begin + j) + block.begin;
      double rest = row[j] - update[i * kBlock + j];
      for (Index k = 0; k < j; ++k) rest -= row[k] * above[k];
      if (j == i && !(rest > least_pivot)) return false;
      row[j] = j < i ? rest * inverse[j * kBlock + j] : std::sqrt(std::max(rest, floor));
    }
    double* own = &inverse[i * kBlock];
    own[i] = 1 / row[i];
    for (Index k = 0; k < i; ++k) {
      kernels().add_scaled(own, -row[k] * own[i], &inverse[k * kBlock], k + 1);
    }
  }
  return true;
}

/// For each vector, adds `kPadding` sums: its products with some rows, left of their diagonal
/// block.
void multiply_left_of(const Cholesky& factor, Range block, const Vectors& vectors, double* sums) {
  if (block.begin == 0) return;
  const Vectors rows{factor.row(block.begin), factor.row(1) - factor.row(0), block.size()};
  kernels().multiply({vectors, rows, block.begin, {sums, kPadding, vectors.count}});
}

/// Forward substitution within a diagonal block, given the `sums` from its left.
void substitute(const Cholesky& factor, Range block, const double* sums, double* x) {
  for (Index i = block.begin; i < block.end; ++i) {
    const double* row = factor.row(i);
    double rest = x[i] - sums[i - block.begin];
    for (Index k = block.begin; k < i; ++k) rest -= row[k] * x[k];
    x[i] = rest / row[i];
  }
}

/// Takes what a finished band of columns contributes from all the later ones.
void update_trailing(Cholesky& matrix, Range band, Strips& strips, ThreadPool& pool) {
  const Index stride = matrix.vectors().stride;
  const Index size = matrix.size() - band.end;
  pool.split(size, 4 * kRowsPerTask, [&](Range rows) {
    strips.pack({matrix.row(band.end + rows.begin) + band.begin, stride, rows.size()}, rows.begin,
                {0, band.size()});
  });
  pool.split(size, kTileWidth * (1 + size / (8 * kTileWidth)), [&](Range cols) {
    const Index first = band.end + cols.begin;
    strips.add_products({cols.begin, size}, cols, band.size(), -1, matrix.row(first) + first,
                        stride);
  });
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

void Cholesky::grow(Index size) {
  if (size * stride_ > std::ssize(cells_) || size > stride_) {
    Cholesky larger(std::max(size, size_ + size_ / 2 + 16));
    for (Index i = 0; i < size_; ++i) std::copy_n(row(i), i + 1, larger.row(i));
    *this = std::move(larger);
  }
  size_ = size;
}

bool Cholesky::factor_from(Index first, double least_pivot, ThreadPool& pool) {
  if (first == 0) return factor(least_pivot, pool);
  Array known;
  for (Index b = 0; b * kPadding < size_; ++b) {
    const Range block = piece(b, kPadding, size_);
    const Range rows{std::max(first, block.begin), size_};
    known.assign(rows.size() * kPadding, 0);
    multiply_left_of(*this, block, {row(rows.begin), stride_, rows.size()}, known.data());
    for (Index i = rows.begin; i < rows.end; ++i) {
      double* own = row(i);
      const double* sums = &known[(i - rows.begin) * kPadding];
      substitute(*this, {block.begin, std::min(block.end, i)}, sums, own);
      if (i >= block.end) continue;
      double pivot = own[i] - sums[i - block.begin];
      for (Index k = block.begin; k < i; ++k) pivot -= own[k] * own[k];
      if (!(pivot > least_pivot)) return false;
      own[i] = std::sqrt(pivot);
    }
    if (b % 16 == 15) pool.poll();
  }
  return true;
}

bool Cholesky::append(const double* cells, double least_pivot) {
  grow(size_ + 1);
  double* last = row(--size_);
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

bool Cholesky::factor(double least_pivot, ThreadPool& pool, double floor) {
  std::optional<Strips> strips;
  // The first `done` columns have been taken from all the later ones.
  for (Index b = 0, done = 0; b * kBlock < size_; ++b) {
    const Range block = piece(b, kBlock, size_);
    if (block.begin == done + kBand && size_ - block.begin > 2 * kBand) {
      update_trailing(*this, {done, block.begin}, strips ? *strips : strips.emplace(size_, kBand),
                      pool);
      done = block.begin;
    }
    const Index depth = block.begin - done;
    const Vectors pivots{row(block.begin) + done, stride_, block.size()};
    Block update{};
    kernels().multiply({pivots, pivots, depth, {update.data(), kBlock, kBlock}, true});
    Block inverse;
    if (!factor_block(*this, block, update, least_pivot, floor, inverse)) return false;

    const Index below = size_ - block.end;
    if (below == 0) break;
    pool.poll();
    const auto eliminate = [&](Range rows) {
      const Index first = block.end + rows.begin;
      alignas(64) std::array<double, kRowsPerTask * kBlock> rest{};
      const MutableVectors scratch{rest.data(), kBlock, rows.size()};
      kernels().multiply({{row(first) + done, stride_, rows.size()}, pivots, depth, scratch});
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
  for (Index b = 0; b * kPadding < size_; ++b) {
    const Range block = piece(b, kPadding, size_);
    std::array<double, kPadding> sums{};
    multiply_left_of(*this, block, {x, 0, 1}, sums.data());
    substitute(*this, block, sums.data(), x);
  }
}

void Cholesky::solve_upper(double* x) const {
  for (Index b = ceil_div(size_, kPadding) - 1; b >= 0; --b) {
    const Range block = piece(b, kPadding, size_);
    std::array<double, kPadding> negated{};
    for (Index i = block.end - 1; i >= block.begin; --i) {
      double rest = x[i];
      for (Index k = block.end - 1; k > i; --k) rest -= row(k)[i] * x[k];
      x[i] = rest / row(i)[i];
      negated[i - block.begin] = -x[i];
    }
    if (b == 0) break;
    const Source columns{row(block.begin), Element::f64, block.begin, block.size(), 1, stride_};
    kernels().contract({columns, {}, {negated.data(), 0, 1}, {x, 0, 1}});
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

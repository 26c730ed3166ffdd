#include "data/products.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

namespace gramfit::detail {

Index parts_of_sum(Index cells, Index length) {
  constexpr Index kLeastCells = 50'000;
  const Index least = cells > 2 * (kLeastCells + 2 * length) ? 2 : 1;
  const Index wanted = std::clamp<Index>(cells / (kLeastCells + 64 * length), least, 64);
  return static_cast<Index>(std::bit_floor(static_cast<unsigned>(wanted)));
}

Array sum_over_parts(Index total, Index cells, Index length, ThreadPool& pool,
                     const std::function<void(Range, double*)>& body) {
  const Index size = padded(ceil_div(total, parts_of_sum(cells, length)));
  std::vector<Array> sums(ceil_div(total, size));
  pool.split(total, size, [&](Range part) {
    Array& own = sums[part.begin / size];
    own.resize(length);
    body(part, own.data());
  });
  for (Index k = 1; k < std::ssize(sums); ++k) {
    kernels().add_scaled(sums[0].data(), 1, sums[k].data(), length);
  }
  return std::move(sums[0]);
}

Double2 sum_over_blocks(Index length, ThreadPool& pool, const std::function<Double2(Range)>& body) {
  constexpr Index kMostParts = 16;
  constexpr Index kLeastLength = 6000;
  const auto parts = static_cast<Index>(std::bit_floor(
      static_cast<unsigned>(std::clamp<Index>(length / kLeastLength, 1, kMostParts))));
  const Index size = padded(ceil_div(length, parts));
  std::array<Double2, kMostParts> sums{};
  // One run of parts to a thread, which then mostly finds the same ones in its cache.
  pool.split(parts, ceil_div(parts, pool.workers(parts)), [&](Range own) {
    for (Index k = own.begin; k < own.end; ++k) {
      const Range part = piece(k, size, length);
      Double2 sum{};
      for (Index first = part.begin; first < part.end; first += kVectorBlock)
        sum += body({first, std::min(first + kVectorBlock, part.end)});
      sums[k] = sum;
    }
  });
  return std::accumulate(sums.begin(), sums.begin() + parts, Double2{});
}

void correlate_columns(const Matrix& matrix, const Matrix::Correlation& job, ThreadPool& pool) {
  const Range rows{0, matrix.rows()};
  const Index p = matrix.cols();
  const MutableVectors& out = job.out;
  if (matrix.prefers_rows() && (matrix.sparse() != nullptr || rows.size() > p)) {
    const auto add = [&](Range some, double* sums) {
      Matrix::Correlation part = job;
      part.operands.high += some.begin;
      if (job.row_mask != nullptr) part.row_mask += some.begin;
      part.out = {sums, padded(p), out.count};
      matrix.correlate(some, {0, p}, part);
    };
    const Array sums =
        sum_over_parts(rows.size(), matrix.cells() * out.count, padded(p) * out.count, pool, add);
    for (Index v = 0; v < out.count; ++v) {
      std::copy_n(&sums[v * padded(p)], p, out.high + v * out.stride);
    }
    return;
  }
  pool.split(p, matrix.cols_per_task(), [&](Range cols) {
    Matrix::Correlation part = job;
    part.out.high += cols.begin;
    for (Index v = 0; v < out.count; ++v) {
      std::fill_n(part.out.high + v * out.stride, cols.size(), 0.0);
    }
    matrix.correlate(rows, cols, part);
  });
}

}  // namespace gramfit::detail

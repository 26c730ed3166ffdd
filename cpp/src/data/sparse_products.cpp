// Reading and multiplying a sparse matrix in its original storage order.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "data/sparse.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kCellsPerTask = Index{1} << 15;
constexpr Index kEntriesAhead = 384;

/// Calls `body(at, mask)` on the tail that a loop unrolled by four leaves. To avoid an
/// unpredictable branch there are always three calls, and the surplus ones have a mask of zero.
template <class Body>
inline void each_in_tail(Range entries, const Body& body) {
  static constexpr std::array kMasks{1.0, 1.0, 1.0, 0.0, 0.0, 0.0};
  if (entries.size() == 0) return;
  const Index count = entries.size() & 3;
  for (Index k = 0; k < 3; ++k) {
    body(std::min(entries.end - count + k, entries.end - 1), kMasks[3 - count + k]);
  }
}

/// Calls `take(outer, matrix[outer] . vector)`. Both indices count from the start of their range.
template <class T, class Take>
void gather_products(const Compressed& matrix, Range outers, Range inners, const T* vector,
                     const Take& take) {
  const auto* indices = matrix.indices;
  const double* values = matrix.values;
  const auto term = [&](Index at) { return values[at] * vector[indices[at] - inners.begin]; };
  for (Index outer = outers.begin; outer < outers.end; ++outer) {
    const Range entries = matrix.entries(outer, inners);
    T sum{};
    for (Index at = entries.begin; at + 4 <= entries.end; at += 4) {
      matrix.prefetch(at + kEntriesAhead);
      sum += (term(at) + term(at + 1)) + (term(at + 2) + term(at + 3));
    }
    each_in_tail(entries, [&](Index at, double mask) { sum += mask * term(at); });
    take(outer - outers.begin, sum);
  }
}

/// out[v][outer] += matrix[outer] . operands[v]
void gather_products(const Compressed& matrix, Range outers, Range inners, const Vectors& operands,
                     const MutableVectors& out) {
  for (Index v = 0; v < operands.count; v += 2) {
    const double* first = operands.high + v * operands.stride;
    double* sums = out.high + v * out.stride;
    if (v + 1 == operands.count) {
      return gather_products(matrix, outers, inners, first,
                             [&](Index outer, double sum) { sums[outer] += sum; });
    }
    std::vector<Double2> interleaved(inners.size());
    for (Index i = 0; i < inners.size(); ++i)
      interleaved[i] = Double2{first[i], first[operands.stride + i]};
    gather_products(matrix, outers, inners, interleaved.data(), [&](Index outer, Double2 sum) {
      sums[outer] += sum[0];
      sums[out.stride + outer] += sum[1];
    });
  }
}

/// out += the sum of factors[outer] matrix[outer]
void scatter_products(const Compressed& matrix, Range outers, Range inners, const double* factors,
                      double* out) {
  const auto* indices = matrix.indices;
  const double* values = matrix.values;
  for (Index outer = outers.begin; outer < outers.end; ++outer) {
    const double factor = factors[outer - outers.begin];
    const auto add = [&](Index at, double mask) {
      out[indices[at] - inners.begin] += mask * values[at] * factor;
    };
    const Range entries = matrix.entries(outer, inners);
    for (Index at = entries.begin; at + 4 <= entries.end; at += 4) {
      matrix.prefetch(at + kEntriesAhead);
      for (Index k = 0; k < 4; ++k) add(at + k, 1);
    }
    each_in_tail(entries, add);
  }
}

}  // namespace

template <class Body>
void SparseMatrix::each_entry(Range rows, Range cols, const Body& body) const {
  const auto visit = [this](Range outers, Range inners, const auto& take) {
    for (Index outer = outers.begin; outer < outers.end; ++outer) {
      const auto [begin, end] = given_.entries(outer, inners);
      for (Index at = begin; at < end; ++at) {
        take(outer - outers.begin, given_.indices[at] - inners.begin, given_.values[at]);
      }
    }
  };
  if (given_by_rows_) return visit(rows, cols, body);
  visit(cols, rows, [&](Index j, Index i, double value) { body(i, j, value); });
}

void SparseMatrix::read_columns(Range rows, Range cols, const double* shift, double* out,
                                Index stride) const {
  for (Index j = cols.begin; j < cols.end; ++j) {
    double* column = out + (j - cols.begin) * stride;
    std::fill(column, column + rows.size(), shift != nullptr ? -shift[j] : 0.0);
    std::fill(column + rows.size(), column + padded(rows.size()), 0.0);
  }
  each_entry(rows, cols, [&](Index i, Index j, double value) { out[j * stride + i] += value; });
}

void SparseMatrix::read_rows(Range rows, Range cols, double* out, Index stride) const {
  for (Index i = 0; i < rows.size(); ++i) std::fill_n(out + i * stride, padded(cols.size()), 0.0);
  each_entry(rows, cols, [&](Index i, Index j, double value) { out[i * stride + j] = value; });
}

const std::vector<Index>& SparseMatrix::full_columns() const {
  std::call_once(counting_, [&] {
    if (!given_by_rows_) {
      for (Index j = 0; j < cols(); ++j) {
        if (given_.entries(j).size() == rows()) full_columns_.push_back(j);
      }
      return;
    }
    full_columns_.assign(given_.indices, given_.indices + given_.starts[1]);
    for (Index i = 1; i < rows() && !full_columns_.empty(); ++i) {
      const auto* at = given_.indices + given_.starts[i];
      const auto* end = given_.indices + given_.starts[i + 1];
      std::erase_if(full_columns_, [&](Index j) { return !std::binary_search(at, end, j); });
    }
  });
  return full_columns_;
}

bool SparseMatrix::prefers_rows() const { return given_by_rows_; }

void SparseMatrix::multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                            const MutableVectors& out) const {
  // Only a column with no implicit zeros can have a mean far above its spread, so only those are
  // shifted cell by cell.
  Array by_cell;
  Array by_offset;
  if (shift != nullptr && !full_columns().empty()) {
    by_cell.resize(this->cols());
    by_offset.assign(shift, shift + this->cols());
    for (const Index j : full_columns()) std::swap(by_cell[j], by_offset[j]);
    shift = by_offset.data();
  }
  for (Index v = 0; v < coef.count; ++v) {
    const double* factors = coef.high + v * coef.stride + cols.begin;
    double* sums = out.high + v * out.stride;
    if (shift != nullptr) {
      const double offset = kernels().dot(shift + cols.begin, factors, cols.size());
      for (Index i = 0; i < rows.size(); ++i) sums[i] -= offset;
    }
    if (!by_cell.empty()) {
      each_entry(rows, cols, [&](Index i, Index j, double value) {
        sums[i] += (value - by_cell[cols.begin + j]) * factors[j];
      });
    } else if (given_by_rows_) {
      gather_products(given_, rows, cols, {factors, 0, 1}, {sums, 0, 1});
    } else {
      scatter_products(given_, cols, rows, factors, sums);
    }
  }
}

Index SparseMatrix::rows_per_task() const {
  if (!given_by_rows_) return rows();
  return padded(ceil_div(rows(), cells_ / std::max(kCellsPerTask, 4 * cols()) + 1));
}

/// Shifts each stored cell, and adds the implicit zeros separately. Takes one operand, or with
/// `job.squares` two.
template <bool Masked>
void SparseMatrix::correlate_centred(Range rows, Range cols, const Correlation& job) const {
  struct Column {
    void add(double value, Double2 factors) {
      const double cell = value - shift;
      const Double2 terms = cell * factors;
      squares += terms[0] * cell;
      stored += factors;
      sums += terms;
    }
    double shift;
    double squares;
    Double2 stored;
    Double2 sums;
  };
  const double* first = job.operands.high;
  const double* second = job.squares ? first + job.operands.stride : first;
  const double* mask = job.row_mask;
  // Summed in the same order as `stored`, so a full column's difference is exactly zero.
  Double2 totals{};
  bool ones = true;
  for (Index i = 0; i < rows.size(); ++i) {
    totals += Double2{first[i], second[i]};
    ones &= first[i] == 1;
  }
  const auto start = [&](Index j) { return Column{job.shift != nullptr ? job.shift[j] : 0}; };
  const auto finish = [&](const Column& column, Index j) {
    double* out = job.out.high + (j - cols.begin);
    const Double2 of_zeros = column.shift * (totals - column.stored);
    out[0] += column.sums[0] - of_zeros[0];
    if (!job.squares) return;
    out[job.out.stride] += column.sums[1] - of_zeros[1];
    out[2 * job.out.stride] += column.squares + of_zeros[0] * column.shift;
  };
  const auto* indices = given_.indices;
  const double* values = given_.values;
  if (!given_by_rows_) {
    for (Index j = cols.begin; j < cols.end; ++j) {
      Column column = start(j);
      const auto [begin, end] = given_.entries(j, rows);
      for (Index at = begin; at < end; ++at) {
        given_.prefetch(at + kEntriesAhead);
        const Index i = indices[at] - rows.begin;
        if (!Masked || mask[i] != 0)
          column.add(values[at], Double2{ones ? 1 : first[i], second[i]});
      }
      finish(column, j);
    }
    return;
  }
  std::vector<Column, AlignedAllocator<Column>> columns;
  columns.reserve(cols.size());
  for (Index j = cols.begin; j < cols.end; ++j) columns.push_back(start(j));
  for (Index i = 0; i < rows.size(); ++i) {
    if (Masked && mask[i] == 0) continue;
    const Double2 factors{first[i], second[i]};
    const auto [begin, end] = given_.entries(rows.begin + i, cols);
    for (Index at = begin; at < end; ++at) {
      given_.prefetch(at + kEntriesAhead);
      columns[indices[at] - cols.begin].add(values[at], factors);
    }
  }
  for (Index j = cols.begin; j < cols.end; ++j) finish(columns[j - cols.begin], j);
}

void SparseMatrix::correlate(Range rows, Range cols, const Correlation& job) const {
  const auto centred = [&](const Correlation& own) {
    own.row_mask != nullptr ? correlate_centred<true>(rows, cols, own)
                            : correlate_centred<false>(rows, cols, own);
  };
  if (job.squares) return centred(job);
  const bool centre_first = job.row_mask != nullptr || job.large_mean;
  if (!centre_first && !given_by_rows_) gather_products(given_, cols, rows, job.operands, job.out);
  for (Index v = 0; v < job.operands.count; ++v) {
    const double* vector = job.operands.high + v * job.operands.stride;
    double* sums = job.out.high + v * job.out.stride;
    if (centre_first) {
      centred({job.shift, {vector, 0, 1}, {sums, 0, 1}, false, job.row_mask});
      continue;
    }
    if (given_by_rows_) scatter_products(given_, rows, cols, vector, sums);
    if (job.shift == nullptr) continue;
    const double total = std::reduce(vector, vector + rows.size());
    kernels().add_scaled(sums, -total, job.shift + cols.begin, cols.size());
  }
}

/// Each task also goes over every row. Their number is a power of two, to balance the load.
Index SparseMatrix::cols_per_task() const {
  const Index least = cells_ > 2 * kCellsPerTask ? 2 : 1;
  const Index tasks = std::max(cells_ / (kCellsPerTask + 10 * rows()), least);
  return ceil_div(cols(), static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(tasks))));
}

}  // namespace gramfit::detail

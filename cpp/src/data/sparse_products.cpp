// Reading and multiplying a sparse matrix in the arrangement that it came in.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "data/sparse.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kCellsPerTask = Index{1} << 15;

/// Calls `body(at, fraction)` on the last few entries of a line, which steps of four leave over.
/// How many there are cannot be predicted, so there are always three calls, some with a fraction of
/// zero.
template <class Body>
inline void each_leftover(Range entries, const Body& body) {
  static constexpr std::array kShares{1.0, 1.0, 1.0, 0.0, 0.0, 0.0};
  if (entries.size() == 0) return;
  const Index count = entries.size() & 3;
  for (Index k = 0; k < 3; ++k) {
    body(std::min(entries.end - count + k, entries.end - 1), kShares[3 - count + k]);
  }
}

/// Two values in one register, and one cache line.
using Twin [[gnu::vector_size(16)]] = double;

/// Calls `take(line, line . vector)`. Both count from the first of their range.
template <class T, class Take>
void dot_lines(const Compressed& matrix, Range lines, Range within, const T* vector,
               const Take& take) {
  const auto* indices = matrix.indices;
  const double* values = matrix.values;
  const auto term = [&](Index at) { return values[at] * vector[indices[at] - within.begin]; };
  for (Index line = lines.begin; line < lines.end; ++line) {
    const Range entries = matrix.entries(line, within);
    T sum{};
    for (Index at = entries.begin; at + 4 <= entries.end; at += 4) {
      sum += (term(at) + term(at + 1)) + (term(at + 2) + term(at + 3));
    }
    each_leftover(entries, [&](Index at, double fraction) { sum += fraction * term(at); });
    take(line - lines.begin, sum);
  }
}

/// out[v][line] += line . vectors[v]
void dot_lines(const Compressed& matrix, Range lines, Range within, const Vectors& operands,
               const MutableVectors& out) {
  for (Index v = 0; v < operands.count; v += 2) {
    const double* first = operands.high + v * operands.stride;
    double* sums = out.high + v * out.stride;
    if (v + 1 == operands.count) {
      return dot_lines(matrix, lines, within, first,
                       [&](Index line, double sum) { sums[line] += sum; });
    }
    std::vector<Twin> woven(within.size());
    for (Index i = 0; i < within.size(); ++i) woven[i] = Twin{first[i], first[operands.stride + i]};
    dot_lines(matrix, lines, within, woven.data(), [&](Index line, Twin sum) {
      sums[line] += sum[0];
      sums[out.stride + line] += sum[1];
    });
  }
}

/// out += factors[line] line, for every line.
void add_lines(const Compressed& matrix, Range lines, Range within, const double* factors,
               double* out) {
  const auto* indices = matrix.indices;
  const double* values = matrix.values;
  for (Index line = lines.begin; line < lines.end; ++line) {
    const double factor = factors[line - lines.begin];
    const auto add = [&](Index at, double fraction) {
      out[indices[at] - within.begin] += fraction * values[at] * factor;
    };
    const Range entries = matrix.entries(line, within);
    for (Index at = entries.begin; at + 4 <= entries.end; at += 4) {
      for (Index k = 0; k < 4; ++k) add(at + k, 1);
    }
    each_leftover(entries, add);
  }
}

}  // namespace

template <class Body>
void SparseMatrix::each_entry(Range rows, Range cols, const Body& body) const {
  const auto visit = [this](Range lines, Range within, const auto& take) {
    for (Index line = lines.begin; line < lines.end; ++line) {
      const auto [begin, end] = given_.entries(line, within);
      for (Index at = begin; at < end; ++at) {
        take(line - lines.begin, given_.indices[at] - within.begin, given_.values[at]);
      }
    }
  };
  if (given_by_rows_) return visit(rows, cols, body);
  visit(cols, rows, [&](Index j, Index i, double value) { body(i, j, value); });
}

void SparseMatrix::read_columns(Range rows, Range cols, const double* shift, double* out,
                                Index stride) const {
  for (Index j = cols.begin; j < cols.end; ++j) {
    double* line = out + (j - cols.begin) * stride;
    std::fill(line, line + rows.size(), shift != nullptr ? -shift[j] : 0.0);
    std::fill(line + rows.size(), line + padded(rows.size()), 0.0);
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

bool SparseMatrix::goes_by_rows() const { return given_by_rows_; }

void SparseMatrix::multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                            const MutableVectors& out) const {
  // Only a column with no gaps can lie far from zero, so it alone is shifted cell by cell.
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
      dot_lines(given_, rows, cols, {factors, 0, 1}, {sums, 0, 1});
    } else {
      add_lines(given_, cols, rows, factors, sums);
    }
  }
}

Index SparseMatrix::rows_per_task() const {
  if (!given_by_rows_) return rows();
  return padded(ceil_div(rows(), cells_ / std::max(kCellsPerTask, 4 * cols()) + 1));
}

/// Shifts each stored cell, and counts the gaps apart. Takes the first N of the vectors.
template <int N>
void SparseMatrix::correlate_exactly(Range rows, Range cols, const Correlation& job) const {
  struct Column {
    double shift;
    double squares;
    std::array<double, N> stored;
    std::array<double, N> sums;
  };
  const auto add = [job](Column& column, Index i, double value) {
    if (job.readable != nullptr && job.readable[i] == 0) return;
    const double cell = value - column.shift;
    column.squares += cell * job.operands.high[i] * cell;
    for (int v = 0; v < N; ++v) {
      const double factor = job.operands.high[v * job.operands.stride + i];
      column.stored[v] += factor;
      column.sums[v] += cell * factor;
    }
  };
  std::vector<Column> columns;
  columns.reserve(cols.size());
  for (Index j = cols.begin; j < cols.end; ++j) {
    Column column{job.shift != nullptr ? job.shift[j] : 0};
    if (!given_by_rows_) {
      each_entry(rows, {j, j + 1}, [&](Index i, Index, double value) { add(column, i, value); });
    }
    columns.push_back(column);
  }
  if (given_by_rows_) {
    each_entry(rows, cols, [&](Index i, Index j, double value) { add(columns[j], i, value); });
  }
  for (int v = 0; v < N; ++v) {
    // Added in the same order as each column's fraction, so one with no gaps leaves exactly zero.
    const double* vector = job.operands.high + v * job.operands.stride;
    const double total = std::accumulate(vector, vector + rows.size(), 0.0);
    for (Index j = 0; j < cols.size(); ++j) {
      const Column& column = columns[j];
      const double gaps = column.shift * (total - column.stored[v]);
      job.out.high[v * job.out.stride + j] += column.sums[v] - gaps;
      if (job.squares && v == 0) {
        job.out.high[2 * job.out.stride + j] += column.squares + gaps * column.shift;
      }
    }
  }
}

void SparseMatrix::correlate(Range rows, Range cols, const Correlation& job) const {
  if (job.squares) return correlate_exactly<2>(rows, cols, job);
  const bool exactly = job.readable != nullptr || job.large_mean;
  if (!exactly && !given_by_rows_) dot_lines(given_, cols, rows, job.operands, job.out);
  for (Index v = 0; v < job.operands.count; ++v) {
    const double* vector = job.operands.high + v * job.operands.stride;
    double* sums = job.out.high + v * job.out.stride;
    if (exactly) {
      correlate_exactly<1>(rows, cols,
                           {job.shift, {vector, 0, 1}, {sums, 0, 1}, false, job.readable});
      continue;
    }
    if (given_by_rows_) add_lines(given_, rows, cols, vector, sums);
    if (job.shift == nullptr) continue;
    const double total = std::reduce(vector, vector + rows.size());
    kernels().add_scaled(sums, -total, job.shift + cols.begin, cols.size());
  }
}

/// Each task also goes over every row, and their number is a power of two, to share out evenly.
Index SparseMatrix::cols_per_task() const {
  const Index least = cells_ > 2 * kCellsPerTask ? 2 : 1;
  const Index tasks = std::max(cells_ / (kCellsPerTask + 10 * rows()), least);
  return ceil_div(cols(), static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(tasks))));
}

}  // namespace gramfit::detail

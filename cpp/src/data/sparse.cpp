#include "data/sparse.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "data/dense.hpp"
#include "gramfit/errors.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

using Position = Compressed::Position;

constexpr Index kCellsPerTask = Index{1} << 15;

[[noreturn]] void malformed(const std::string& fault) {
  throw InvalidInput("X is a malformed sparse matrix: " + fault + ". Build it again");
}

/// Calls `body` with a pointer to an index array of either width.
template <class Body>
void with_indices(const DenseView& view, const Body& body) {
  if (view.cols != 1 || (view.rows > 1 && view.row_stride != 1) ||
      (view.rows > 0 && view.data == nullptr)) {
    malformed("an index array is not one contiguous column");
  }
  if (view.element == Element::i32) return body(static_cast<const std::int32_t*>(view.data));
  if (view.element == Element::i64) return body(static_cast<const std::int64_t*>(view.data));
  malformed("its indices are not 32- or 64-bit integers");
}

/// Checks the first `count` indices, and gives them as positions, copied if they must be.
const Position* positions(const DenseView& view, Index count, Index limit,
                          std::vector<Position>& copy) {
  if (view.rows < count) malformed(text("it has ", count, " entries but ", view.rows, " indices"));
  with_indices(view, [&](const auto* indices) {
    const auto outside = [limit](Index index) { return index < 0 || index >= limit; };
    if (const auto* bad = std::find_if(indices, indices + count, outside); bad != indices + count) {
      malformed(text("entry ", bad - indices, " has index ", *bad, ", outside 0 to ", limit - 1));
    }
    if (view.element == Element::i64) copy.assign(indices, indices + count);
  });
  return view.element == Element::i64 ? copy.data() : static_cast<const Position*>(view.data);
}

const double* doubles(const DenseView& view, Index count, std::vector<double>& copy) {
  if (view.cols != 1 || view.rows < count) {
    malformed(text("it has ", count, " entries but ", view.rows * view.cols, " values"));
  }
  const DenseMatrix values(view);
  if (view.element == Element::f64 && view.row_stride == 1) {
    return static_cast<const double*>(view.data);
  }
  copy.resize(padded(count));
  values.read_columns({0, count}, {0, 1}, nullptr, copy.data(), 0);
  return copy.data();
}

/// A counting sort. `each(emit)` must call `emit(line, index, value)` for every entry.
template <class Each>
Compressed gather(Index lines, Index length, std::span<const Position> owners, const Each& each) {
  Compressed result;
  result.length = length;
  result.starts.assign(lines + 1, 0);
  for (const Position owner : owners) ++result.starts[Index{owner} + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  result.own_indices.resize(owners.size());
  result.own_values.resize(owners.size());
  result.indices = result.own_indices.data();
  result.values = result.own_values.data();
  std::vector<Index> next = result.starts;
  each([&](Position line, Index index, double value) {
    const Index at = next[line]++;
    result.own_indices[at] = static_cast<Position>(index);
    result.own_values[at] = value;
  });
  return result;
}

bool in_order(const Compressed& matrix) {
  bool ordered = true;
  for (Index line = 0; line < matrix.lines(); ++line) {
    for (Index at = matrix.starts[line] + 1; at < matrix.starts[line + 1]; ++at) {
      ordered &= matrix.indices[at - 1] < matrix.indices[at];
    }
  }
  return ordered;
}

void add_up_duplicates(Compressed& matrix) {
  Index kept = 0;
  for (Index line = 0, at = 0; line < matrix.lines(); ++line) {
    for (; at < matrix.starts[line + 1]; ++at) {
      if (kept > matrix.starts[line] && matrix.indices[kept - 1] == matrix.indices[at]) {
        matrix.own_values[kept - 1] += matrix.values[at];
      } else {
        matrix.own_indices[kept] = matrix.indices[at];
        matrix.own_values[kept++] = matrix.values[at];
      }
    }
    matrix.starts[line + 1] = kept;
  }
}

Compressed from_coordinates(const SparseView& view) {
  const Index count = view.values.rows;
  if (view.outer.rows != count || view.inner.rows != count) {
    malformed("its row, column and value arrays differ in length");
  }
  std::vector<Position> row_copy;
  std::vector<Position> col_copy;
  std::vector<double> value_copy;
  const Position* rows = positions(view.outer, count, view.rows, row_copy);
  const Position* cols = positions(view.inner, count, view.cols, col_copy);
  const double* values = doubles(view.values, count, value_copy);
  return gather(view.cols, view.rows, {cols, cols + count}, [&](const auto& emit) {
    for (Index at = 0; at < count; ++at) emit(cols[at], rows[at], values[at]);
  });
}

Compressed from_lines(const SparseView& view, Index lines, Index length) {
  Compressed result;
  result.length = length;
  if (view.outer.rows != lines + 1) {
    malformed(text("its index pointer has ", view.outer.rows, " values, not ", lines + 1));
  }
  with_indices(view.outer, [&](const auto* at) { result.starts.assign(at, at + lines + 1); });
  if (result.starts.front() != 0 || !std::is_sorted(result.starts.begin(), result.starts.end())) {
    malformed("its index pointer does not rise from 0");
  }
  result.indices = positions(view.inner, result.starts.back(), length, result.own_indices);
  result.values = doubles(view.values, result.starts.back(), result.own_values);
  return result;
}

/// The entries of a line whose indices lie in a range.
Range entries_within(const Compressed& matrix, Index line, Range wanted) {
  const Range all = matrix.entries(line);
  if (wanted.size() == matrix.length) return all;
  const auto bound = [&](Index index) {
    return std::lower_bound(matrix.indices + all.begin, matrix.indices + all.end, index) -
           matrix.indices;
  };
  return {bound(wanted.begin), bound(wanted.end)};
}

}  // namespace

Compressed Compressed::transposed() const {
  Compressed result =
      gather(length, lines(), {indices, indices + starts.back()}, [&](const auto& emit) {
        for (Index line = 0; line < lines(); ++line) {
          for (Index at = starts[line]; at < starts[line + 1]; ++at) {
            emit(indices[at], line, values[at]);
          }
        }
      });
  if (!in_order(result)) add_up_duplicates(result);
  return result;
}

SparseMatrix::SparseMatrix(const SparseView& view)
    : Matrix(view.rows, view.cols),
      element_(view.values.element),
      given_by_rows_(view.format == SparseView::Format::csr) {
  constexpr Index kMost = std::numeric_limits<Position>::max();
  if (std::min(rows(), cols()) < 0) malformed("its shape is negative");
  if (std::max(rows(), cols()) > kMost) {
    throw TooLarge(text("a sparse X may have at most ", kMost, " rows and as many columns, but is ",
                        rows(), " x ", cols(), ". Fit it in chunks, or drop its empty columns."));
  }
  if (view.format == SparseView::Format::coo) {
    given_ = from_coordinates(view);
  } else {
    given_ = given_by_rows_ ? from_lines(view, rows(), cols()) : from_lines(view, cols(), rows());
  }
  if (!in_order(given_)) {
    given_ = given_.transposed();
    given_by_rows_ = !given_by_rows_;
  }
  cells_ = given_.starts.back();
}

const Compressed& SparseMatrix::ordered(bool rows) const {
  if (rows == given_by_rows_) return given_;
  std::call_once(transposing_, [&] { other_ = given_.transposed(); });
  return other_;
}

std::vector<double> SparseMatrix::epsilon() const {
  std::vector<double> each(cols(), epsilon_of(element_));
  return each;
}

void SparseMatrix::read_columns(Range rows, Range cols, const double* shift, double* out,
                                Index stride) const {
  for (Index j = cols.begin; j < cols.end; ++j) {
    double* line = out + (j - cols.begin) * stride;
    std::fill(line, line + rows.size(), shift != nullptr ? -shift[j] : 0.0);
    std::fill(line + rows.size(), line + padded(rows.size()), 0.0);
  }
  const Range lines = given_by_rows_ ? rows : cols;
  const Range steps = given_by_rows_ ? cols : rows;
  const Index line_pitch = given_by_rows_ ? 1 : stride;
  const Index step_pitch = given_by_rows_ ? stride : 1;
  for (Index line = lines.begin; line < lines.end; ++line) {
    const Range entries = entries_within(given_, line, steps);
    for (Index at = entries.begin; at < entries.end; ++at) {
      out[(line - lines.begin) * line_pitch + (given_.indices[at] - steps.begin) * step_pitch] +=
          given_.values[at];
    }
  }
}

const std::vector<Index>& SparseMatrix::full_columns() const {
  std::call_once(counting_, [&] {
    for (Index j = 0; j < cols(); ++j) {
      if (by_columns().entries(j).size() == rows()) full_columns_.push_back(j);
    }
  });
  return full_columns_;
}

void SparseMatrix::add_product(Range rows, const double* factors, double* sums) const {
  for (Index i = rows.begin; given_by_rows_ && i < rows.end; ++i) {
    double sum = 0;
    for (Index at = given_.starts[i]; at < given_.starts[i + 1]; ++at) {
      sum += given_.values[at] * factors[given_.indices[at]];
    }
    sums[i - rows.begin] += sum;
  }
  for (Index j = 0; !given_by_rows_ && j < cols(); ++j) {
    const double factor = factors[j];
    const Range entries = entries_within(given_, j, rows);
    for (Index at = entries.begin; at < entries.end; ++at) {
      sums[given_.indices[at] - rows.begin] += given_.values[at] * factor;
    }
  }
}

void SparseMatrix::multiply(Range rows, const double* shift, const Lines& coef,
                            const MutableLines& out) const {
  for (Index v = 0; v < coef.count; ++v) {
    const double* factors = coef.high + v * coef.stride;
    double* sums = out.high + v * out.stride;
    // Only a column with no gaps can lie far from zero, so it alone is shifted cell by cell.
    std::vector<double> others;
    if (shift != nullptr && !full_columns().empty()) {
      others.assign(factors, factors + cols());
      for (const Index j : full_columns()) {
        const double* cells = by_columns().values + by_columns().starts[j] + rows.begin;
        for (Index i = 0; i < rows.size(); ++i) sums[i] += (cells[i] - shift[j]) * factors[j];
        others[j] = 0;
      }
      factors = others.data();
    }
    const double offset = shift != nullptr ? kernels().dot(shift, factors, cols()) : 0;
    for (Index i = 0; i < rows.size(); ++i) sums[i] -= offset;
    add_product(rows, factors, sums);
  }
}

Index SparseMatrix::rows_per_task() const {
  if (!given_by_rows_) return rows();
  return std::max<Index>(1, rows() / (cells_ / std::max(kCellsPerTask, 4 * cols()) + 1));
}

void SparseMatrix::correlate(Range cols, const Correlation& job) const {
  const Compressed& columns = by_columns();
  for (Index v = 0; v < job.vectors.count; ++v) {
    const double* vector = job.vectors.high + v * job.vectors.stride;
    const double total = job.shift != nullptr ? std::accumulate(vector, vector + rows(), 0.0) : 0;
    for (Index j = cols.begin; j < cols.end; ++j) {
      const double shift = job.shift != nullptr ? job.shift[j] : 0;
      double stored = 0;
      double sum = 0;
      double squares = 0;
      for (Index at = columns.starts[j]; at < columns.starts[j + 1]; ++at) {
        const Position i = columns.indices[at];
        if (job.readable != nullptr && job.readable[i] == 0) continue;
        const double cell = columns.values[at] - shift;
        stored += vector[i];
        sum += cell * vector[i];
        squares += cell * vector[i] * cell;
      }
      // Added in the same order as the total, so a column with no gaps leaves exactly zero.
      const double gaps = total - stored;
      double* out = job.out.high + (j - cols.begin);
      out[v * job.out.stride] += sum - shift * gaps;
      if (job.squares && v == 0) out[2 * job.out.stride] += squares + shift * gaps * shift;
    }
  }
}

Index SparseMatrix::cols_per_task() const {
  return std::max<Index>(1, cols() / (cells_ / std::max(kCellsPerTask, 4 * rows()) + 1));
}

}  // namespace gramfit::detail

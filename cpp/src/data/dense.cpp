#include "data/dense.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "data/indicators.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kCellsPerTask = Index{1} << 17;
/// This many contiguous cells are enough to reach the full memory bandwidth.
constexpr Index kLongSegment = 1024;

Gaps advance(Gaps gaps, Index rows, Index cols) {
  if (gaps.marks != nullptr) gaps.marks += rows * gaps.row_stride + cols * gaps.col_stride;
  return gaps;
}

/// Some rows of a column that is stored in pieces. Rows that span pieces are copied to `joined`; if
/// that is null, the slice ends with the first piece.
DenseView slice_pieces(DenseView view, Range rows, Array* joined) {
  const Index size = size_of(view.element);
  const std::span<const Piece> pieces = std::exchange(view.pieces, {});
  view.gaps = advance(view.gaps, rows.begin, 0);
  auto at = std::ranges::upper_bound(pieces, rows.begin, {}, &Piece::end);
  const Index start = at == pieces.begin() ? 0 : std::prev(at)->end;
  view.data = static_cast<const char*>(at->data) + (rows.begin - start) * size;
  view.rows = std::min(rows.end, at->end) - rows.begin;
  if (view.rows == rows.size() || joined == nullptr) return view;
  joined->resize(rows.size());
  auto* out = reinterpret_cast<char*>(joined->data());
  std::memcpy(out, view.data, view.rows * size);
  for (Index row = at->end; row < rows.end; row = at->end) {
    ++at;
    std::memcpy(out + (row - rows.begin) * size, at->data,
                (std::min(rows.end, at->end) - row) * size);
  }
  view.data = out;
  view.rows = rows.size();
  return view;
}

Source columns_of(const DenseView& view) {
  return {view.data, view.element, view.cols, view.rows, view.col_stride, view.row_stride};
}

Source rows_of(const DenseView& view) {
  return {view.data, view.element, view.rows, view.cols, view.row_stride, view.col_stride};
}

const double* advance(const double* values, Index count) {
  return values != nullptr ? values + count : nullptr;
}

Vectors advance(Vectors vectors, Index count) {
  return {vectors.high + count, vectors.stride, vectors.count};
}

MutableVectors advance(MutableVectors vectors, Index count) {
  return {vectors.high + count, vectors.stride, vectors.count};
}

/// Writes NaN to `out[i * row_stride + j * col_stride]` for each cell (i, j) that is missing.
void mark_gaps(const DenseView& view, double* out, Index row_stride, Index col_stride) {
  if (view.gaps.marks == nullptr) return;
  for (Index j = 0; j < view.cols; ++j) {
    for (Index i = 0; i < view.rows; ++i) {
      if (*advance(view.gaps, i, j).marks == 0) continue;
      out[i * row_stride + j * col_stride] = std::numeric_limits<double>::quiet_NaN();
    }
  }
}

/// Whether a view of 64-bit integers holds one outside [-2^bits, 2^bits).
bool exceeds(const DenseView& view, int bits) {
  const bool by_rows = view.cols > 1 && view.col_stride == 1;
  Source runs = by_rows ? rows_of(view) : columns_of(view);
  if (runs.vector_stride == runs.length * runs.element_stride)
    runs.length *= std::exchange(runs.vectors, 1);
  // The bias maps the range of signed cells to [0, 2^(bits+1)), so a bitwise OR tests them all.
  const int sign = view.element == Element::i64 ? 1 : 0;
  const std::uint64_t bias = static_cast<std::uint64_t>(sign) << bits;
  std::uint64_t all_bits = 0;
  for (Index vector = 0; vector < runs.vectors; ++vector) {
    const auto* cells = static_cast<const std::uint64_t*>(runs.data) + vector * runs.vector_stride;
    for (Index k = 0; k < runs.length; ++k) all_bits |= cells[k * runs.element_stride] + bias;
  }
  return (all_bits >> (bits + sign)) != 0;
}

template <class T>
void read_remainders(const DenseView& column, double* out) {
  const auto* cells = static_cast<const T*>(column.data);
  for (Index i = 0; i < column.rows; ++i) out[i] = remainder_of(cells[i * column.row_stride]);
}

void pack_columns(const DenseView& view, const double* shift, double* out, Index stride) {
  if (view.element != Element::indicator) {
    kernels().pack(columns_of(view), shift, out, stride);
    return mark_gaps(view, out, 1, stride);
  }
  for (Index j = 0; j < view.cols; ++j) {
    double* vector = out + j * stride;
    std::fill(vector, vector + view.rows, shift != nullptr ? -shift[j] : 0.0);
    std::fill(vector + view.rows, vector + padded(view.rows), 0.0);
  }
  for (Index i = 0; i < view.rows; ++i) {
    const Index j = indicator_column(view, i);
    if (j < view.cols) out[j * stride + i] += indicator_value(view, i);
  }
}

/// out[v] += (indicators - shift) coef[v], by looking up each row's level.
void multiply_indicators(const DenseView& view, const double* shift, const Vectors& coef,
                         const MutableVectors& out) {
  for (Index v = 0; v < coef.count; ++v) {
    const double* factors = coef.high + v * coef.stride;
    const double centre = shift != nullptr ? kernels().dot(shift, factors, view.cols) : 0;
    for (Index i = 0; i < view.rows; ++i) {
      const Index j = indicator_column(view, i);
      const double factor = j < view.cols ? factors[j] : 0;
      out.high[v * out.stride + i] += factor * indicator_value(view, i) - centre;
    }
  }
}

/// Whether `contract` can read a source in place.
bool contractible(const Source& source) {
  return (source.element == Element::f64 || source.element == Element::f32) &&
         ((source.element_stride == 1 && source.length >= kPadding) ||
          (source.vector_stride == 1 && source.vectors >= kPadding));
}

/// Packs a view in cache-sized blocks, and calls `body(rows, cols, packed)` on each.
template <class Body>
void each_packed(const DenseView& view, const double* shift, const Body& body) {
  const Index height = std::min<Index>(256, view.rows);
  const Index width = std::min<Index>(64, view.cols);
  const Index stride = vector_stride(height);
  Array packed(width * stride);
  for (Index i = 0; i * height < view.rows; ++i) {
    for (Index j = 0; j * width < view.cols; ++j) {
      const Range rows = piece(i, height, view.rows);
      const Range cols = piece(j, width, view.cols);
      pack_columns(slice(view, rows, cols), advance(shift, cols.begin), packed.data(), stride);
      body(rows, cols, MutableVectors{packed.data(), stride, cols.size()});
    }
  }
}

}  // namespace

Index size_of(Element element) {
  if (element == Element::f64 || is_long_integer(element)) return 8;
  return element == Element::u8 || element == Element::boolean ? 1 : 4;
}

DenseView slice(DenseView view, Range rows, Range cols) {
  const Index offset = rows.begin * view.row_stride + cols.begin * view.col_stride;
  view.data = static_cast<const char*>(view.data) + offset * size_of(view.element);
  view.rows = rows.size();
  view.cols = cols.size();
  view.gaps = advance(view.gaps, rows.begin, cols.begin);
  view.values = advance(view.values, rows.begin);
  if (view.element == Element::indicator) view.first_level += static_cast<std::int32_t>(cols.begin);
  return view;
}

double epsilon_of(Element element) {
  if (is_long_integer(element)) return kExact;
  return element == Element::f32 ? std::numeric_limits<float>::epsilon()
                                 : std::numeric_limits<double>::epsilon();
}

DenseMatrix::DenseMatrix(MatrixView view)
    : Matrix(view.rows(), view.cols()),
      view_(std::move(view)),
      has_long_integers_(
          std::ranges::any_of(view_.blocks(), is_long_integer, &DenseView::element)) {}

template <class Body>
void DenseMatrix::each_part(Range rows, Range cols, const Body& body, bool join) const {
  if (rows.size() == 0 || cols.size() == 0) return;
  Array joined;
  const auto& offsets = view_.offsets();
  auto b = std::upper_bound(offsets.begin(), offsets.end(), cols.begin) - offsets.begin() - 1;
  for (; b < std::ssize(offsets) && offsets[b] < cols.end; ++b) {
    const DenseView& block = view_.blocks()[b];
    const Range own{std::max<Index>(cols.begin - offsets[b], 0),
                    std::min(cols.end - offsets[b], block.cols)};
    if (own.size() <= 0) continue;
    body(block.pieces.empty() ? slice(block, rows, own)
                              : slice_pieces(block, rows, join ? &joined : nullptr),
         offsets[b] + own.begin);
  }
}

std::vector<double> DenseMatrix::epsilon() const {
  std::vector<double> each;
  for (const DenseView& block : view_.blocks()) {
    each.insert(each.end(), block.cols, epsilon_of(block.element));
  }
  return each;
}

void DenseMatrix::read_columns(Range rows, Range cols, const double* shift, double* out,
                               Index stride) const {
  each_part(rows, cols, [&](const DenseView& part, Index first) {
    pack_columns(part, advance(shift, first), out + (first - cols.begin) * stride, stride);
  });
}

void DenseMatrix::read_rows(Range rows, Range cols, double* out, Index stride) const {
  const DenseView& block = view_.blocks().front();
  if (view_.blocks().size() > 1 || block.element == Element::indicator || !block.pieces.empty()) {
    return Matrix::read_rows(rows, cols, out, stride);
  }
  if (rows.size() == 1 && cols.size() <= kPadding && block.element == Element::f64) {
    // A small fit samples its rows one by one, and would feel the cost of the general way.
    const double* row = static_cast<const double*>(block.data) + rows.begin * block.row_stride;
    std::fill_n(out, padded(cols.size()), 0.0);
    for (Index j = cols.begin; j < cols.end; ++j) *out++ = row[j * block.col_stride];
    return;
  }
  const DenseView part = slice(block, rows, cols);
  kernels().pack(rows_of(part), nullptr, out, stride);
  mark_gaps(part, out, stride, 1);
}

bool DenseMatrix::has_integers_beyond(int bits, Range rows) const {
  constexpr Index kHeight = 4096;  // bounds the copy of a column that is in pieces
  bool found = false;
  for (Index first = rows.begin; has_long_integers_ && !found && first < rows.end;
       first += kHeight) {
    each_part({first, std::min(first + kHeight, rows.end)}, {0, cols()},
              [&](const DenseView& part, Index /*first*/) {
                found = found || (is_long_integer(part.element) && exceeds(part, bits));
              });
  }
  return found;
}

void DenseMatrix::each_rounded_segment(Range rows, Range cols, const RoundedSegment& take) const {
  if (!has_long_integers_) return;
  each_part(rows, cols, [&](const DenseView& part, Index first) {
    if (!is_long_integer(part.element) || !exceeds(part, kDoubleBits)) return;
    std::array<double, 256> remainders{};
    for (Index b = 0; b * std::ssize(remainders) < part.rows; ++b) {
      const Range some = piece(b, std::ssize(remainders), part.rows);
      for (Index j = 0; j < part.cols; ++j) {
        const DenseView column = slice(part, some, {j, j + 1});
        if (!exceeds(column, kDoubleBits)) continue;
        part.element == Element::i64 ? read_remainders<std::int64_t>(column, remainders.data())
                                     : read_remainders<std::uint64_t>(column, remainders.data());
        take(some, first + j - cols.begin, remainders.data());
      }
    }
  });
}

void DenseMatrix::locate(Range rows, Range cols, Index bytes,
                         std::vector<const char*>& segments) const {
  const auto add = [&](const DenseView& part, Index /*first*/) {
    if (part.element == Element::indicator || part.row_stride < 0 || part.col_stride < 0) return;
    const bool by_columns = part.cols == 1 || (part.rows > 1 && part.row_stride < part.col_stride);
    Source runs = by_columns ? columns_of(part) : rows_of(part);
    const Index size = size_of(part.element);
    Index extent = (runs.length - 1) * runs.element_stride + 1;
    if (runs.element_stride * size > 64) return;
    if (runs.vector_stride <= 2 * extent + 8) {  // the gaps are not worth skipping
      extent += (runs.vectors - 1) * runs.vector_stride;
      runs.vectors = 1;
    }
    if (extent * size < bytes / 4) return;
    for (Index vector = 0; vector < runs.vectors; ++vector) {
      const char* start = static_cast<const char*>(part.data) + vector * runs.vector_stride * size;
      for (Index at = 0; at < extent * size; at += bytes) segments.push_back(start + at);
    }
  };
  each_part(rows, cols, add, /*join=*/false);
}

bool DenseMatrix::prefers_rows() const {
  const DenseView& block = view_.blocks().front();
  return (block.col_stride == 1 && block.cols > 1) || rows() >= std::max(cols(), 2 * kLongSegment);
}

void DenseMatrix::multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                           const MutableVectors& out) const {
  each_part(rows, cols, [&](const DenseView& part, Index first) {
    if (part.element == Element::indicator) {
      return multiply_indicators(part, advance(shift, first), advance(coef, first), out);
    }
    if (const Source source = rows_of(part); contractible(source)) {
      return kernels().contract(
          {source, {.per_element = advance(shift, first)}, advance(coef, first), out});
    }
    each_packed(part, advance(shift, first), [&](Range own, Range some, MutableVectors packed) {
      const Vectors factors = advance(coef, first + some.begin);
      const Source source{packed.high, Element::f64, own.size(), some.size(), 1, packed.stride};
      if (contractible(source)) {
        return kernels().contract({source, {}, factors, advance(out, own.begin)});
      }
      for (Index v = 0; v < coef.count; ++v) {
        for (Index j = 0; j < some.size(); ++j) {
          kernels().add_scaled(out.high + v * out.stride + own.begin,
                               factors.high[v * coef.stride + j], packed.high + j * packed.stride,
                               own.size());
        }
      }
    });
  });
}

Index DenseMatrix::rows_per_task() const {
  const Index least = view_.blocks().front().row_stride == 1 ? kLongSegment : kPadding;
  return std::max(least, padded(kCellsPerTask / (cols() + 4)));
}

void DenseMatrix::correlate(Range rows, Range cols, const Correlation& job) const {
  each_part(rows, cols, [&](const DenseView& part, Index first) {
    const MutableVectors out = advance(job.out, first - cols.begin);
    const double* shift = advance(job.shift, first);
    if (const Source source = columns_of(part); contractible(source) && job.row_mask == nullptr) {
      return kernels().contract({source, {.per_vector = shift}, job.operands, out, job.squares});
    }
    each_packed(part, shift, [&](Range own, Range vectors, MutableVectors packed) {
      const Index length = padded(own.size());
      if (job.row_mask != nullptr) {
        kernels().transform(packed, length, {}, {job.row_mask + own.begin, 0, 1}, true);
      }
      kernels().contract({{packed.high, Element::f64, vectors.size(), length, packed.stride, 1},
                          {},
                          advance(job.operands, own.begin),
                          advance(out, vectors.begin),
                          job.squares});
    });
  });
}

Index DenseMatrix::cols_per_task() const {
  const Index least = view_.blocks().front().col_stride == 1 ? kLongSegment : kPadding;
  return std::max(std::min(least, padded(ceil_div(cols(), 4))), padded(kCellsPerTask / rows()));
}

}  // namespace gramfit::detail

// Copying some rows of a dense matrix, block by block, with each block's own type.
#include <algorithm>
#include <cstring>
#include <optional>

#include "data/dense.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kCellsPerTask = 1 << 15;

/// A destination, with strides in bytes.
struct Strided {
  char* cells;
  Index row_stride;
  Index col_stride;
};

/// A block's cells or its missing-value marks, and their destination.
struct Transfer {
  DenseView from;
  Strided to;
};

template <std::size_t Size>
void copy_column(const char* from, Index stride, std::span<const Index> rows, const Strided& to) {
  for (char* out = to.cells; const Index row : rows) {
    std::memcpy(out, from + row * stride, Size);
    out += to.row_stride;
  }
}

/// `first` is the row with which `from` starts.
void copy_rows(const DenseView& from, Index first, std::span<const Index> rows, Strided to) {
  const Index size = size_of(from.element);
  const Index stride = from.row_stride * size;
  const auto* cells = static_cast<const char*>(from.data);
  if (from.col_stride == 1 && from.cols > 1) {
    for (const Index row : rows) {
      std::memcpy(to.cells, cells + row * stride, from.cols * size);
      to.cells += to.row_stride;
    }
    return;
  }
  std::vector<Index> shifted;
  if (first > 0) {
    for (const Index row : rows) shifted.push_back(row - first);
    rows = shifted;
  }
  const auto copy = size == 8 ? copy_column<8> : size == 4 ? copy_column<4> : copy_column<1>;
  for (Index j = 0; j < from.cols; ++j, to.cells += to.col_stride) {
    copy(cells + j * from.col_stride * size, stride, rows, to);
  }
}

void copy_rows(Transfer transfer, std::span<const Index> rows, Index offset) {
  auto& [from, to] = transfer;
  to.cells += offset * to.row_stride;
  if (from.pieces.empty()) return copy_rows(from, 0, rows, to);
  while (!rows.empty()) {
    const auto piece = std::ranges::upper_bound(from.pieces, rows.front(), {}, &Piece::end);
    const Index first = piece == from.pieces.begin() ? 0 : std::prev(piece)->end;
    const auto is_elsewhere = [&](Index row) { return row < first || row >= piece->end; };
    const Index count = std::ranges::find_if(rows, is_elsewhere) - rows.begin();
    from.data = piece->data;
    copy_rows(from, first, rows.first(count), to);
    rows = rows.subspan(count);
    to.cells += count * to.row_stride;
  }
}

/// A matrix with the memory that it views.
struct Copy {
  /// Allocates a buffer for `rows` rows of a view, and returns a view of that buffer.
  DenseView add(const DenseView& from, Index rows) {
    const Index size = size_of(from.element);
    const bool by_rows = from.col_stride == 1 && from.cols > 1;
    const Index row_stride = by_rows ? from.cols : 1;
    const Index col_stride = by_rows ? 1 : vector_stride(rows);
    const Index cells = by_rows ? rows * from.cols : col_stride * from.cols;
    char* buffer = buffers.emplace_back(new char[cells * size]).get();
    transfers.push_back({from, {buffer, row_stride * size, col_stride * size}});
    return {buffer, from.element, rows, from.cols, row_stride, col_stride, from.first_level};
  }

  std::vector<std::unique_ptr<char[]>> buffers;  // NOLINT(modernize-avoid-c-arrays): not zeroed
  std::vector<Transfer> transfers;
  std::optional<DenseMatrix> matrix;
};

}  // namespace

std::shared_ptr<const Matrix> DenseMatrix::take(std::span<const Index> rows,
                                                ThreadPool& pool) const {
  const Index n = std::ssize(rows);
  const auto copy = std::make_shared<Copy>();
  std::vector<DenseView> blocks;
  Index width = 1;
  for (const DenseView& block : view_.blocks()) {
    DenseView stored = block;
    if (block.element == Element::indicator) stored.cols = 1;
    width += stored.cols;
    DenseView& own = blocks.emplace_back(copy->add(stored, n));
    if (block.element == Element::indicator) {
      own.cols = block.cols;
      own.col_stride = 0;
    }
    if (block.values != nullptr) {
      own.values = static_cast<const double*>(copy->add(column(block.values, block.rows), n).data);
    }
    if (const Gaps& gaps = block.gaps; gaps.marks != nullptr) {
      const DenseView marks = copy->add(
          strided(gaps.marks, block.rows, block.cols, gaps.row_stride, gaps.col_stride), n);
      own.gaps = {static_cast<const std::uint8_t*>(marks.data), marks.row_stride, marks.col_stride};
    }
  }
  pool.split(n, std::max<Index>(kCellsPerTask / width, 256), [&](Range part) {
    for (const Transfer& transfer : copy->transfers) {
      copy_rows(transfer, rows.subspan(part.begin, part.size()), part.begin);
    }
  });
  return {copy, &copy->matrix.emplace(MatrixView(std::move(blocks)))};
}

}  // namespace gramfit::detail

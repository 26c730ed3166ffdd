#include "moments/lending.hpp"

#include <algorithm>

#include "linalg/outer_sums.hpp"

namespace gramfit::detail {
namespace {

bool is_contiguous(const DenseView& block) {
  return block.element == Element::f64 && block.row_stride == 1;
}

/// Of a contiguous block. Null if the rows lie in more than one of its pieces.
const double* cells_at(const DenseView& block, Range rows) {
  if (block.pieces.empty()) return static_cast<const double*>(block.data) + rows.begin;
  const auto at = std::ranges::upper_bound(block.pieces, rows.begin, {}, &Piece::end);
  const Index start = at == block.pieces.begin() ? 0 : std::prev(at)->end;
  return rows.end <= at->end ? static_cast<const double*>(at->data) + (rows.begin - start)
                             : nullptr;
}

bool is_interleaved(const DenseView& block) {
  return (block.element == Element::f64 || block.element == Element::f32) && block.cols > 1 &&
         block.col_stride == 1 && block.row_stride > 0;
}

/// Of a block that makes the vectors from `first` on, lends the last columns, as many as the kernel
/// can read, and returns their number.
Index lend_block(const DenseView& block, Range rows, Index first, Panel& panel) {
  Loan& loan = *panel.loan;
  if (is_contiguous(block)) {
    const double* cells = cells_at(block, rows);
    if (cells == nullptr) {  // it is packed this time
      loan.contiguous[first] = {panel.slice(first, 1).high, false};
      loan.shift[first] = 0;
      return 0;
    }
    for (Index j = 0; j < block.cols; ++j) {
      loan.contiguous[first + j] = {cells + j * block.col_stride, true};
    }
    return block.cols;
  }
  if (!is_interleaved(block) || panel.vectors.count <= kOuterFewest) return 0;
  const Index end = first + block.cols;
  if (!loan.interleaved.empty()) {
    const Interleaved& last = loan.interleaved.back();
    first = std::max(first, padded(last.first + last.source.vectors));
  }
  const Index count = end - first;
  if (count < 2) return 0;
  const void* cells = slice(block, rows, {block.cols - count, block.cols}).data;
  loan.interleaved.push_back(
      {first, {cells, block.element, count, rows.size(), 1, block.row_stride}});
  std::fill_n(&loan.contiguous[first], count, Contiguous{});
  return count;
}

/// Lends or packs a matrix's columns, as the vectors from `first` on.
void lend_matrix(const Matrix& matrix, const double* shift, Range rows, Index first, Panel& panel) {
  Loan& loan = *panel.loan;
  const auto pack = [&](Range cols) {
    if (cols.size() == 0) return;
    const MutableVectors out = panel.slice(first + cols.begin, cols.size());
    matrix.read_columns(rows, cols, shift, out.high, out.stride);
    if (panel.vectors.count <= kOuterFewest) return;  // then `pack` prefetches
    matrix.locate({rows.end, std::min(rows.end + rows.size(), matrix.rows())}, cols,
                  Loan::kSegmentBytes, loan.ahead);
  };
  Range waiting{0, 0};
  if (const MatrixView* view = matrix.dense()) {
    for (const DenseView& block : view->blocks()) {
      const Index lent = lend_block(block, rows, first + waiting.end, panel);
      waiting.end += block.cols;
      if (lent == 0) continue;
      const Index column = waiting.end - lent;
      std::copy_n(shift + column, lent, &loan.shift[first + column]);
      pack({waiting.begin, column});
      waiting.begin = waiting.end;
    }
  }
  pack({waiting.begin, matrix.cols()});
}

}  // namespace

bool is_worth_lending(const Dataset& data) {
  Index packed = data.features() + data.targets();
  for (const MatrixView* view : {data.x().dense(), data.y().dense()}) {
    if (view == nullptr) continue;
    for (const DenseView& block : view->blocks()) {
      if (is_contiguous(block) || is_interleaved(block)) packed -= block.cols;
    }
  }
  return packed <= 1 + (data.features() + data.targets()) / 8;
}

void lend_rows(const Dataset& data, const double* shift, Range rows, Panel& panel) {
  Loan& loan = *panel.loan;
  loan.interleaved.clear();
  loan.contiguous[0] = {};
  loan.shift[0] = -1;  // which makes ones of zeros
  if (const Matrix* weights = data.weights()) {
    loan.scale = panel.vectors.high;
    loan.erase = data.skips_zero_weight();
    weights->locate({rows.end, std::min(rows.end + rows.size(), data.rows())}, {0, 1},
                    Loan::kSegmentBytes, loan.ahead);
  }
  lend_matrix(data.x(), shift, rows, 1, panel);
  lend_matrix(data.y(), shift + data.features(), rows, 1 + data.features(), panel);
}

}  // namespace gramfit::detail

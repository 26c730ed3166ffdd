#include "data/matrix.hpp"

#include <algorithm>
#include <utility>

#include "data/dense.hpp"
#include "data/sparse.hpp"
#include "support/errors.hpp"
#include "support/memory.hpp"

namespace gramfit {

using namespace detail;

DenseView indicators(const std::int32_t* codes, Index rows, Index levels,
                     std::int32_t first_level) {
  const Index least = std::min(first_level, 0);
  const Index most = first_level + levels - 1;
  // `MatrixView` refuses a null pointer.
  for (Index row = 0; codes != nullptr && row < rows; ++row) {
    require(least <= codes[row] && codes[row] <= most, Subject{"codes"}, "holds ", codes[row],
            " at row ", row, Remedy{"Each must lie between "}, least, " and ", most);
  }
  return {codes, Element::indicator, rows, levels, 1, 0, first_level};
}

MatrixView::MatrixView(const DenseView& dense) : MatrixView(std::vector{dense}) {}

MatrixView::MatrixView(const SparseView& sparse)
    : rows_(sparse.rows), cols_(sparse.cols), sparse_(sparse) {}

MatrixView::MatrixView(std::vector<DenseView> blocks) : blocks_(std::move(blocks)) {
  if (!blocks_.empty()) rows_ = blocks_.front().rows;
  for (const DenseView& block : blocks_) {
    if (block.rows < 0 || block.cols < 0) {
      refuse("a view has the negative shape ", block.rows, " x ", block.cols);
    }
    if (block.data == nullptr && block.rows > 0 && block.cols > 0) {
      refuse("a view of ", block.rows, " x ", block.cols, " has a null pointer");
    }
    const bool floats = block.element == Element::f64 || block.element == Element::f32;
    if (block.gaps.marks != nullptr && (floats || block.element == Element::indicator)) {
      refuse("gaps are for integers", Remedy{"Mark a missing float with NaN"});
    }
    if (block.values != nullptr && block.element != Element::indicator) {
      refuse("an interaction is of indicators", Remedy{"Multiply two numeric columns yourself"});
    }
    if (block.rows != rows_) {
      refuse("X column ", cols_, " has ", block.rows, " rows, but column 0 has ", rows_,
             Remedy{"Give every column the same rows"});
    }
    offsets_.push_back(cols_);
    cols_ += block.cols;
  }
}

namespace detail {

std::unique_ptr<Matrix> Matrix::of(const MatrixView& view) {
  if (const auto& sparse = view.sparse()) return std::make_unique<SparseMatrix>(*sparse);
  return std::make_unique<DenseMatrix>(view);
}

void Matrix::read_rows(Range rows, Range cols, double* out, Index stride) const {
  const Index pitch = vector_stride(rows.size());
  Array columns(cols.size() * pitch);
  read_columns(rows, cols, nullptr, columns.data(), pitch);
  kernels().pack({columns.data(), Element::f64, rows.size(), cols.size(), 1, pitch}, nullptr, out,
                 stride);
}

}  // namespace detail
}  // namespace gramfit

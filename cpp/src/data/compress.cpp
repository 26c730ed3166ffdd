#include "data/compress.hpp"

#include <algorithm>
#include <numeric>

#include "data/indicators.hpp"
#include "data/sparse.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// Appends a block's columns, by a counting sort of its rows.
void append_indicators(const DenseView& block, Compressed& columns) {
  const auto each = [&](const auto& take) {
    for (Index i = 0; i < block.rows; ++i) {
      const Index level = indicator_column(block, i);
      if (level < block.cols) take(i, level);
    }
  };
  std::vector<Index> next(block.cols + 1);
  next[0] = columns.starts.back();
  each([&](Index /*row*/, Index level) { ++next[level + 1]; });
  std::partial_sum(next.begin(), next.end(), next.begin());
  columns.starts.insert(columns.starts.end(), next.begin() + 1, next.end());
  each([&](Index row, Index level) {
    columns.own_indices[next[level]] = static_cast<Compressed::Position>(row);
    columns.own_values[next[level]++] = indicator_value(block, row);
  });
}

void append_numbers(const Matrix& x, Index column, Compressed& columns) {
  const Index start = columns.starts.back();
  Array cells(padded(x.rows()));
  x.read_columns({0, x.rows()}, {column, column + 1}, nullptr, cells.data(), 0);
  std::copy_n(cells.begin(), x.rows(), &columns.own_values[start]);
  std::iota(&columns.own_indices[start], &columns.own_indices[start] + x.rows(), 0);
  columns.starts.push_back(start + x.rows());
}

}  // namespace

Dataset with_indicators_compressed(const Dataset& data) {
  const MatrixView* x = data.x().dense();
  if (x == nullptr || data.features() <= tuning::kColumnsToCompress) return data;
  Index per_row = 0;
  for (const DenseView& block : x->blocks())
    per_row += block.element == Element::indicator ? 1 : block.cols;
  if (10 * per_row > data.features() || data.x().has_integers_beyond(kDoubleBits, {0, data.rows()}))
    return data;

  require_memory(3 * static_cast<double>(per_row * data.rows()), "A sparse copy of X",
                 "Use fewer rows or columns");
  Compressed columns;
  columns.length = data.rows();
  columns.starts = {0};
  columns.own_indices.resize(per_row * data.rows());
  columns.own_values.resize(per_row * data.rows());
  for (const DenseView& block : x->blocks()) {
    if (block.element == Element::indicator) {
      append_indicators(block, columns);
      continue;
    }
    for (Index j = 0; j < block.cols; ++j) append_numbers(data.x(), columns.outer_size(), columns);
  }
  columns.indices = columns.own_indices.data();
  columns.values = columns.own_values.data();
  return {data, std::make_shared<SparseMatrix>(std::move(columns), false, data.x().epsilon())};
}

}  // namespace gramfit::detail

// Reading one row of a block of indicators.
#pragma once

#include <cstdint>

#include "gramfit/views.hpp"

namespace gramfit::detail {

/// The column in which a row has its indicator, or `view.cols` if it has none.
inline Index indicator_column(const DenseView& view, Index row) {
  const auto* codes = static_cast<const std::int32_t*>(view.data);
  const Index column = Index{codes[row * view.row_stride]} - view.first_level;
  return column >= 0 && column < view.cols ? column : view.cols;
}

/// The row's cell in that column.
inline double indicator_value(const DenseView& view, Index row) {
  return view.values != nullptr ? view.values[row] : 1;
}

}  // namespace gramfit::detail

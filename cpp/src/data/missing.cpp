#include "gramfit/missing.hpp"

#include <cmath>

#include "data/sparse.hpp"
#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit {

using namespace detail;

std::vector<std::uint8_t> complete_rows(const MatrixView& x, const Execution& execution) {
  const auto matrix = Matrix::of(x);
  std::vector<std::uint8_t> complete(x.rows(), 1);
  if (const auto* sparse = matrix->sparse()) {
    const Compressed& rows = sparse->by_rows();
    for (Index i = 0; i < rows.outer_size(); ++i) {
      for (Index at = rows.starts[i]; at < rows.starts[i + 1]; ++at) {
        if (std::isnan(rows.values[at])) complete[i] = 0;
      }
    }
    return complete;
  }
  constexpr Index kWidth = 32;
  ThreadPool(execution).split(x.rows(), 1024, [&](Range rows) {
    const Index stride = vector_stride(rows.size());
    Array cells(std::min(kWidth, x.cols()) * stride);
    for (Index b = 0; b * kWidth < x.cols(); ++b) {
      const Range cols = piece(b, kWidth, x.cols());
      matrix->read_columns(rows, cols, nullptr, cells.data(), stride);
      for (Index j = 0; j < cols.size(); ++j) {
        const double* vector = &cells[j * stride];
        // Squares never cancel, so their sum is NaN only if a cell is.
        if (!std::isnan(kernels().dot(vector, vector, rows.size()))) continue;
        for (Index i = 0; i < rows.size(); ++i) {
          if (std::isnan(vector[i])) complete[rows.begin + i] = 0;
        }
      }
    }
  });
  return complete;
}

}  // namespace gramfit

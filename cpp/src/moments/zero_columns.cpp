#include "moments/zero_columns.hpp"

#include <algorithm>

#include "data/products.hpp"
#include "moments/accumulate.hpp"
#include "moments/levels.hpp"
#include "support/random.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kFewestColumns = 200;

/// Runs that cover every column with a cell that is not zero. Short gaps are not worth leaving.
std::vector<Range> nonzero_runs(const Matrix& x, Range rows, ThreadPool& pool) {
  constexpr Index kHeight = 256;
  const Index p = x.cols();
  // Each column's sum, its product with a random vector, and its squares, which may underflow.
  Array operands = random_vector(2 * kHeight, 0);
  std::fill_n(operands.begin(), kHeight, 1.0);
  const Array sums =
      sum_over_parts(rows.size(), rows.size() * p, 3 * p, pool, [&](Range own, double* out) {
        for (Index first = own.begin; first < own.end; first += kHeight) {
          x.correlate({rows.begin + first, rows.begin + std::min(first + kHeight, own.end)}, {0, p},
                      {nullptr, {operands.data(), kHeight, 2}, {out, p, 3}, true});
        }
      });
  std::vector<Range> runs;
  for (Index j = 0; j < p; ++j) {
    if (sums[j] == 0 && sums[p + j] == 0 && sums[2 * p + j] == 0) continue;
    if (runs.empty() || j >= runs.back().end + kPadding / 2) runs.push_back({j, j});
    runs.back().end = j + 1;
  }
  return runs;
}

}  // namespace

std::optional<MomentsData> accumulate_without_zero_columns(const Dataset& data, Range rows,
                                                           const Dataset::Sample& sample,
                                                           Precision precision, ThreadPool& pool) {
  const Index p = data.features();
  const MatrixView* x = data.x().dense();
  if (p < kFewestColumns || x == nullptr || x->blocks().size() > 1) return std::nullopt;
  Index suspects = 0;
  for (Index j = 0; j < p; ++j)
    suspects += sample.medians[j] == 0 && sample.spreads[j] == 0 ? 1 : 0;
  if (2 * suspects < p || x->blocks().front().element == Element::indicator) return std::nullopt;

  std::vector<DenseView> blocks;
  std::vector<Index> positions;
  std::vector<Index> origins(p, -1);
  for (const Range run : nonzero_runs(data.x(), rows, pool)) {
    blocks.push_back(slice(x->blocks().front(), {0, data.rows()}, run));
    for (Index j = run.begin; j < run.end; ++j) {
      origins[j] = std::ssize(positions);
      positions.push_back(j);
    }
  }
  if (positions.empty() || 5 * std::ssize(positions) > 4 * p) return std::nullopt;
  const Dataset rest(data, Matrix::of(MatrixView(blocks)));
  const auto read = [&] { return accumulate(rest, rows, precision, pool); };
  MomentsData sums = with_columns_at(positions, read).select(origins);
  for (Index j = 0; j < p; ++j) {
    if (origins[j] < 0) sums.epsilon[j] = epsilon_of(blocks.front().element);
  }
  return sums;
}

}  // namespace gramfit::detail

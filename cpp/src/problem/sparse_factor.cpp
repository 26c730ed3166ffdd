#include "problem/sparse_factor.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/sparse.hpp"

namespace gramfit::detail {
namespace {

/// The most that forming and factoring the products may cost, in multiplications for each cell.
constexpr double kPassesOfProducts = 100;
constexpr double kPassesOfFactor = 2000;

}  // namespace

std::optional<SparseCholesky> analyse_normal_equations(const Dataset& data, const Profile& profile,
                                                       bool fit_intercept, ThreadPool& pool) {
  const SparseMatrix* x = data.x().sparse();
  if (x == nullptr) return std::nullopt;
  const Index p = data.features();
  const auto cells = static_cast<double>(x->cells());
  const Compressed& rows = x->by_rows();
  double products = 2 * static_cast<double>(p);
  for (Index i = 0; i < data.rows(); ++i) products += std::pow(rows.entries(i).size(), 2);
  if (products > std::min(kPassesOfProducts * cells, 2e9)) return std::nullopt;

  // A full column may have a mean that would cancel, and loses no sparsity by its shift.
  const Compressed& columns = x->by_columns();
  Array shift(p);
  for (Index j = 0; j < p; ++j)
    shift[j] = columns.entries(j).size() == data.rows() ? profile.centre.high[j] : 0;

  // Gustavson's product, one column at a time.
  SparseColumns gram;
  Array sums(p + 1);
  std::vector<Index> marks(p + 1, -1);
  const auto add = [&](Index column, Index row, double value) {
    if (std::exchange(marks[row], column) != column)
      gram.rows.push_back(static_cast<std::int32_t>(row));
    sums[row] += value;
  };
  const auto add_row = [&](Index column, Index i, double factor) {
    if (profile.weights[i] == 0) return;
    factor *= profile.weights[i];
    for (Index at = rows.starts[i]; at < rows.starts[i + 1]; ++at) {
      const Index k = rows.indices[at];
      if (!profile.constant[k]) add(column, k, factor * (rows.values[at] - shift[k]));
    }
    if (fit_intercept) add(column, p, factor);
  };
  for (Index j = 0; j <= p; ++j) {
    add(j, j, 0);
    if (j == p) {
      for (Index i = 0; fit_intercept && i < data.rows(); ++i) add_row(p, i, 1);
    } else if (!profile.constant[j]) {
      for (Index at = columns.starts[j]; at < columns.starts[j + 1]; ++at)
        add_row(j, columns.indices[at], columns.values[at] - shift[j]);
    }
    std::sort(gram.rows.begin() + gram.starts.back(), gram.rows.end());
    for (Index at = gram.starts.back(); at < std::ssize(gram.rows); ++at)
      gram.values.push_back(std::exchange(sums[gram.rows[at]], 0));
    gram.starts.push_back(static_cast<std::int32_t>(gram.rows.size()));
    if (j % 256 == 0) pool.poll();
  }
  return SparseCholesky::analyse(std::move(gram), kPassesOfFactor * cells, pool);
}

}  // namespace gramfit::detail

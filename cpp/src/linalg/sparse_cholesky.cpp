#include "linalg/sparse_cholesky.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace gramfit::detail {
namespace {

constexpr std::int32_t kRoot = -1;

std::vector<std::int32_t> minimum_degree_order(const SparseColumns& matrix) {
  const Index n = matrix.size();
  if (n <= 0) return {};
  const Eigen::Map<const Eigen::SparseMatrix<double>> view(n, n, std::ssize(matrix.rows),
                                                           matrix.starts.data(), matrix.rows.data(),
                                                           matrix.values.data());
  Eigen::AMDOrdering<std::int32_t>::PermutationType order;
  Eigen::AMDOrdering<std::int32_t>()(view.selfadjointView<Eigen::Lower>(), order);
  return {order.indices().begin(), order.indices().end()};
}

}  // namespace

template <class Visit>
void SparseCholesky::each_in_row(Index k, std::vector<Index>& marks, const Visit& visit) {
  // Each path up the tree is collected at the front of the stack, then moved to its top.
  auto top = stack_.end();
  marks[k] = k;
  for (Index at = matrix_.starts[order_[k]]; at < matrix_.starts[order_[k] + 1]; ++at) {
    auto end = stack_.begin();
    for (std::int32_t j = step_[matrix_.rows[at]]; j < k && marks[j] != k; j = parent_[j]) {
      if (parent_[j] == kRoot) parent_[j] = static_cast<std::int32_t>(k);
      marks[j] = k;
      *end++ = j;
    }
    top = std::copy_backward(stack_.begin(), end, top);
  }
  std::for_each(top, stack_.end(), visit);
}

std::optional<SparseCholesky> SparseCholesky::analyse(SparseColumns matrix, double most_work,
                                                      ThreadPool& pool) {
  const Index n = matrix.size();
  SparseCholesky self;
  self.order_ = minimum_degree_order(matrix);
  self.matrix_ = std::move(matrix);
  self.step_.resize(n);
  for (std::int32_t k = 0; k < n; ++k) self.step_[self.order_[k]] = k;
  self.parent_.assign(n, kRoot);
  self.stack_.resize(n + 1);
  std::vector<std::int32_t>& counts = self.lower_.starts;
  counts.assign(n + 1, 0);
  std::vector<Index> marks(n);
  double work = 0;
  Index cells = 0;
  for (Index k = 0; k < n; ++k) {
    self.each_in_row(k, marks, [&](Index j) {
      work += ++counts[j + 1];
      ++cells;
    });
    if (work > most_work || cells > std::numeric_limits<std::int32_t>::max()) return std::nullopt;
    if (k % 1024 == 0) pool.poll();
  }
  if (!fits_in_memory(2 * static_cast<double>(cells))) return std::nullopt;
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  self.lower_.rows.resize(cells);
  self.lower_.values.resize(cells);
  self.pivots_.resize(n);
  return self;
}

std::vector<double> SparseCholesky::factor(std::span<const double> diagonal, double least_pivot,
                                           ThreadPool& pool) {
  const Index n = matrix_.size();
  std::vector<double> fractions(n);
  std::vector<Index> marks(n);
  std::vector<std::int32_t> ends = lower_.starts;
  Array row(n);
  for (Index k = 0; k < n; ++k) {
    const Index column = order_[k];
    for (Index at = matrix_.starts[column]; at < matrix_.starts[column + 1]; ++at) {
      if (const Index j = step_[matrix_.rows[at]]; j <= k) row[j] = matrix_.values[at];
    }
    const double whole = std::exchange(row[k], 0) + diagonal[column];
    double pivot = whole;
    each_in_row(k, marks, [&](Index j) {
      const double cell = std::exchange(row[j], 0);
      for (Index at = lower_.starts[j]; at < ends[j]; ++at)
        row[lower_.rows[at]] -= lower_.values[at] * cell;
      const double multiplier = fractions[order_[j]] < least_pivot ? 0 : cell / pivots_[j];
      pivot -= multiplier * cell;
      lower_.rows[ends[j]] = static_cast<std::int32_t>(k);
      lower_.values[ends[j]++] = multiplier;
    });
    fractions[column] = whole > 0 ? pivot / whole : 0;
    pivots_[k] = fractions[column] >= least_pivot ? pivot : whole > 0 ? whole : 1;
    if (k % 256 == 0) pool.poll();
  }
  return fractions;
}

void SparseCholesky::solve(Array& x) const {
  const Index n = matrix_.size();
  Array ordered(n);
  for (Index k = 0; k < n; ++k) ordered[k] = x[order_[k]];
  for (Index k = 0; k < n; ++k) {
    for (Index at = lower_.starts[k]; at < lower_.starts[k + 1]; ++at)
      ordered[lower_.rows[at]] -= lower_.values[at] * ordered[k];
  }
  for (Index k = n - 1; k >= 0; --k) {
    double sum = ordered[k] / pivots_[k];
    for (Index at = lower_.starts[k]; at < lower_.starts[k + 1]; ++at)
      sum -= lower_.values[at] * ordered[lower_.rows[at]];
    x[order_[k]] = ordered[k] = sum;
  }
}

}  // namespace gramfit::detail

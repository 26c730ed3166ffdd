#include "effects/rank.hpp"

#include <Eigen/SparseCore>
#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>
#include <vector>

#include "effects/connections.hpp"
#include "linalg/sparse_cholesky.hpp"

namespace gramfit::detail {
namespace {

/// To keep equal levels apart costs only time, but to merge unequal ones loses a dimension.
constexpr double kSameValue = 1e-8;
constexpr double kLeastPivot = 1e-9;

/// Calls `visit(row, before)` for each observation and the one before it in its level of the
/// largest factor, for as long as that returns true. Returns whether it reached the end.
template <class Visit>
bool each_pair(const Design& design, ThreadPool& pool, const Visit& visit) {
  const auto [groups, count] = design.factor(design.largest());
  std::vector<Index> last_rows(count, -1);
  for (Index i = 0; i < design.rows(); ++i) {
    if (i % kRowsForThreads == 0) pool.poll();
    if (!design.is_observed(i)) continue;
    const Index before = std::exchange(last_rows[groups[i]], i);
    if (before >= 0 && !visit(i, before)) return false;
  }
  return true;
}

/// The merged levels of all factors but the largest.
struct Classes {
  Codes of_level;
  std::int32_t count = 0;
};

/// Only levels that meet are compared, since among all pairs some would be close by chance.
Classes merge_levels(const Design& design, std::span<const double> null, ThreadPool& pool) {
  Classes classes{Codes(design.levels_of(design.largest()).begin)};
  for (const Index f : design.order().first(design.factors() - 1)) {
    const auto [codes, levels] = design.factor(f);
    const Index first = design.levels_of(f).begin;
    Components same(design, f);
    each_pair(design, pool, [&, codes = codes](Index row, Index before) {
      const double apart = null[first + codes[row]] - null[first + codes[before]];
      if (std::abs(apart) < kSameValue) same.join(codes[row], codes[before]);
      return same.count() > 1;
    });
    for (std::int32_t code = 0; code < levels; ++code) {
      if (design.counts()[first + code] == 0) continue;
      const std::int32_t root = same.find(code);
      classes.of_level[first + code] =
          root == code ? classes.count++ : classes.of_level[first + root];
    }
  }
  return classes;
}

}  // namespace

std::optional<Index> rank_by_merging(const Design& design, std::span<const double> null,
                                     ThreadPool& pool) {
  // Designs that come near these limits take about as long to fit.
  const Index most_equations = 10'000 + design.rows() / 64;
  const double most_work = 1e8 + 200 * static_cast<double>(design.rows());
  const Classes classes = merge_levels(design, null, pool);
  const auto others = design.order().first(design.factors() - 1);
  const auto class_of = [&](Index f, Index row) { return classes.of_level[design.level(f, row)]; };

  // The difference of two rows in one level of the largest factor is an equation in the classes.
  std::vector<Eigen::Triplet<double>> terms;
  std::unordered_set<std::uint64_t> seen;
  const bool few = each_pair(design, pool, [&](Index i, Index before) {
    std::uint64_t hash = 0;
    for (const Index f : others) {
      const std::uint64_t a = class_of(f, i);
      const std::uint64_t b = class_of(f, before);
      if (a != b) hash = mixed(hash + (a << 32 | b));
    }
    if (hash == 0 || !seen.insert(hash).second) return true;
    const auto equation = static_cast<int>(seen.size() - 1);
    for (const Index f : others) {
      if (class_of(f, i) == class_of(f, before)) continue;
      terms.emplace_back(equation, class_of(f, i), 1);
      terms.emplace_back(equation, class_of(f, before), -1);
    }
    return equation < most_equations;
  });
  if (!few) return std::nullopt;
  // The zeros put the whole diagonal in the pattern.
  const auto spare = static_cast<int>(seen.size());
  for (int k = 0; k < classes.count; ++k) terms.emplace_back(spare + k, k, 0);
  Eigen::SparseMatrix<double> equations(spare + classes.count, classes.count);
  equations.setFromTriplets(terms.begin(), terms.end());
  Eigen::SparseMatrix<double> gram = equations.transpose() * equations;
  gram.makeCompressed();
  auto cholesky =
      SparseCholesky::analyse({{gram.outerIndexPtr(), gram.outerIndexPtr() + classes.count + 1},
                               {gram.innerIndexPtr(), gram.innerIndexPtr() + gram.nonZeros()},
                               {gram.valuePtr(), gram.valuePtr() + gram.nonZeros()}},
                              most_work, pool);
  if (!cholesky) return std::nullopt;
  const auto pivots = cholesky->factor(std::vector<double>(classes.count), kLeastPivot, pool);
  Index rank = -std::ranges::count_if(pivots, [](double each) { return each < kLeastPivot; });
  for (Index f = 0; f < design.factors(); ++f) rank += design.observed_levels(f);
  return rank;
}

}  // namespace gramfit::detail

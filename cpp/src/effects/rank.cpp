#include "effects/rank.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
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

/// The cross-products of some equations, over just the classes that are in them.
class NormalEquations {
 public:
  struct Term {
    std::int32_t unknown;
    double sign;
  };

  explicit NormalEquations(Index unknowns) : places_(unknowns, -1) {}

  void add(std::span<const Term> equation) {
    for (const Term& term : equation) {
      if (places_[term.unknown] >= 0) continue;
      places_[term.unknown] = static_cast<std::int32_t>(columns_.size());
      columns_.emplace_back();
    }
    for (const Term& a : equation) {
      for (const Term& b : equation) {
        columns_[places_[a.unknown]][places_[b.unknown]] += a.sign * b.sign;
      }
    }
  }

  [[nodiscard]] std::optional<Index> rank(double most_work, ThreadPool& pool) const {
    if (columns_.empty()) return 0;
    SparseColumns matrix;
    for (const auto& column : columns_) {
      for (const auto& [row, value] : column) {
        matrix.rows.push_back(row);
        matrix.values.push_back(value);
      }
      matrix.starts.push_back(static_cast<std::int32_t>(matrix.rows.size()));
    }
    auto cholesky = SparseCholesky::analyse(std::move(matrix), most_work, pool);
    if (!cholesky) return std::nullopt;
    const auto pivots = cholesky->factor(std::vector<double>(columns_.size()), kLeastPivot, pool);
    return std::ranges::count_if(pivots, [](double each) { return each >= kLeastPivot; });
  }

 private:
  Codes places_;
  std::vector<std::map<std::int32_t, double>> columns_;
};

}  // namespace

std::optional<Index> rank_by_merging(const Design& design, std::span<const double> null,
                                     ThreadPool& pool) {
  // Designs that come near these limits take about as long to fit.
  const Index most_equations = 10'000 + design.rows() / 64;
  const double most_work = 1e8 + 200 * static_cast<double>(design.rows());
  const Classes classes = merge_levels(design, null, pool);
  struct Classified {
    std::int32_t operator()(Index row) const { return of_code[codes[row]]; }
    const std::int32_t* codes;
    const std::int32_t* of_code;
  };
  std::vector<Classified> others;
  for (const Index f : design.order().first(design.factors() - 1))
    others.push_back({design.factor(f).codes.data(), &classes.of_level[design.levels_of(f).begin]});

  // The difference of two rows in one level of the largest factor is an equation in the classes.
  std::vector<std::pair<Index, Index>> distinct;
  // Their hashes, by open addressing. Zero marks a free slot, and a pair that gives no equation.
  std::vector<std::uint64_t> seen(std::bit_ceil(static_cast<std::size_t>(3 * most_equations)));
  const bool few = each_pair(design, pool, [&](Index i, Index before) {
    std::uint64_t hash = 0;
    for (const Classified& class_of : others) {
      const std::uint64_t a = class_of(i);
      const std::uint64_t b = class_of(before);
      if (a != b) hash = mixed(hash + (a << 32 | b));
    }
    std::size_t slot = hash & (seen.size() - 1);
    while (seen[slot] != hash && seen[slot] != 0) slot = (slot + 1) & (seen.size() - 1);
    if (std::exchange(seen[slot], hash) != hash) distinct.emplace_back(i, before);
    return std::ssize(distinct) <= most_equations;
  });
  if (!few) return std::nullopt;
  NormalEquations equations(classes.count);
  for (const auto& [i, before] : distinct) {
    std::vector<NormalEquations::Term> terms;
    for (const Classified& class_of : others) {
      if (class_of(i) == class_of(before)) continue;
      terms.insert(terms.end(), {{class_of(i), 1}, {class_of(before), -1}});
    }
    equations.add(terms);
  }
  const std::optional<Index> determined = equations.rank(most_work, pool);
  if (!determined) return std::nullopt;
  Index rank = *determined - classes.count;
  for (Index f = 0; f < design.factors(); ++f) rank += design.observed_levels(f);
  return rank;
}

}  // namespace gramfit::detail

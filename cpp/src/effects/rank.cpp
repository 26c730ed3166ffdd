#include "effects/rank.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "effects/connections.hpp"
#include "linalg/echelon.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// To keep equal levels apart costs only time, but to merge unequal ones loses a dimension.
constexpr double kSameValue = 1e-8;
/// So many equations for each unknown are enough to choose the order of elimination by.
constexpr std::int32_t kSampled = 8;

/// Two observations in one level of a factor. Their difference is an equation in the others.
struct RowPairs {
  /// Calls `visit(row, before)` for each observation and the one before it in its level, for as
  /// long as that returns true.
  template <class Visit>
  void each(const Visit& visit) const {
    const auto [groups, count] = design.factor(within);
    std::vector<Index> last_rows(count, -1);
    for (Index i = 0; i < design.rows(); ++i) {
      if (i % kRowsForThreads == 0) pool.poll();
      if (!design.is_observed(i)) continue;
      const Index before = std::exchange(last_rows[groups[i]], i);
      if (before >= 0 && !visit(i, before)) return;
    }
  }

  const Design& design;
  Index within;
  ThreadPool& pool;
};

/// A factor's levels, merged into classes, which are the unknowns.
struct MergedFactor {
  [[nodiscard]] std::int32_t class_of(Index row) const { return of_code[codes[row]]; }

  std::span<const std::int32_t> codes;
  Codes of_code;
};

/// Numbers the classes from `count` on. Only levels that meet are compared, since among all pairs
/// some would be close by chance.
MergedFactor merge_levels(const RowPairs& pairs, Index f, std::span<const double> null,
                          std::int32_t& count) {
  const Design& design = pairs.design;
  MergedFactor merged{design.factor(f).codes, Codes(design.factor(f).levels)};
  const Index first = design.levels_of(f).begin;
  Components same(design, f);
  if (!null.empty()) {
    pairs.each([&, codes = merged.codes](Index row, Index before) {
      const double apart = null[first + codes[row]] - null[first + codes[before]];
      if (std::abs(apart) < kSameValue) same.join(codes[row], codes[before]);
      return same.count() > 1;
    });
  }
  for (std::int32_t code = 0; code < std::ssize(merged.of_code); ++code) {
    if (design.counts()[first + code] == 0) continue;
    const std::int32_t root = same.find(code);
    merged.of_code[code] = root == code ? count++ : merged.of_code[root];
  }
  return merged;
}

/// The rank of the equations that the pairs give.
Index rank_among(const RowPairs& pairs, std::span<const MergedFactor> factors, Index classes) {
  using Term = SparseEquations::Term;
  std::vector<Term> terms(2 * factors.size());
  const auto equation_of = [&](Index row, Index before) {
    std::size_t size = 0;
    for (const MergedFactor& factor : factors) {
      terms[size] = {factor.class_of(row), 1};
      terms[size + 1] = {factor.class_of(before), -1};
      size += terms[size].unknown != terms[size + 1].unknown ? 2 : 0;
    }
    return std::span<const Term>(terms).first(size);
  };
  SparseEquations sample;
  Codes uses(classes);
  bool complete = true;
  pairs.each([&](Index row, Index before) {
    const auto equation = equation_of(row, before);
    if (std::ranges::none_of(equation, [&](Term each) { return uses[each.unknown] < kSampled; })) {
      complete = complete && equation.empty();
      return true;
    }
    for (const Term& term : equation) ++uses[term.unknown];
    sample.terms.insert(sample.terms.end(), equation.begin(), equation.end());
    sample.finish_equation();
    return true;
  });
  const double most_work = 2e10 + 1000 * static_cast<double>(pairs.design.rows());
  Echelon echelon(sample, classes, most_work, pairs.pool);
  if (!complete) {
    pairs.each([&](Index row, Index before) {
      echelon.add(equation_of(row, before));
      return true;
    });
  }
  require(!echelon.gave_up(),
          "the degrees of freedom cannot be counted: too few rows link too many levels of the "
          "fixed effects",
          Remedy{"Cross two of the factors, as in a^b, or leave one out"});
  return echelon.rank();
}

}  // namespace

Index indicator_rank(const Design& design, std::vector<Index> factors, std::span<const double> null,
                     ThreadPool& pool) {
  Index levels = 0;
  for (const Index f : factors) levels += design.observed_levels(f);
  const Index largest =
      std::ranges::max(factors, {}, [&](Index f) { return design.factor(f).levels; });
  std::erase(factors, largest);
  if (factors.empty()) return levels;
  if (factors.size() == 1) {
    Components components(design, factors[0]);
    components.link_by(largest);
    return levels - components.count();
  }
  const RowPairs pairs{design, largest, pool};
  std::vector<MergedFactor> merged;
  merged.reserve(factors.size());
  std::int32_t classes = 0;
  for (const Index f : factors) merged.push_back(merge_levels(pairs, f, null, classes));
  return levels - classes + rank_among(pairs, merged, classes);
}

}  // namespace gramfit::detail

#include "moments/relation.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "data/rounding.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

std::vector<Relation> suspected_relations(const MomentsData& sums, const DoubleFactor& factor) {
  const Index p = sums.features();
  const std::vector<Index> suspects = factor.small_pivots(Factor::kLeastEigenvalue);
  if (std::ssize(suspects) > 2 + std::min(p / 4, sums.rows / 20)) return {};
  std::vector<Relation> relations;
  for (const Index last : suspects) {
    const Array combination = factor.remainder(last).combination.high;
    ExtendedVector factors(p);
    for (Index j = 0; j <= last; ++j)
      factors.high[j] = std::round(combination[j] / combination[last]);
    const double length = std::sqrt(sums.squared_terms(factors.high));
    const ExtendedVector products = sums.xx * factors;
    const Extended mean = dot(factors, sums.mean);
    const double total = std::round(mean.high);
    // The greatest cosine of what the relation leaves with any column, and with those in it.
    double with_any = std::abs((mean - total).high) * std::sqrt(sums.weight.high) / length;
    double with_own = with_any;
    bool whole = true;
    for (Index j = 0; j < sums.mean.size(); ++j) {
      const double product = j < p ? products.high[j] : dot(factors, sums.xy[j - p]).high;
      const double cosine =
          product != 0 ? std::abs(product) / length / std::sqrt(sums.squares(j).high) : 0;
      with_any = std::max(with_any, cosine);
      if (j >= p || factors.high[j] == 0) continue;
      with_own = std::max(with_own, cosine);
      const Extended sum = sums.mean[j] * sums.weight;
      whole = whole && std::abs((sum - std::round(sum.high)).high) < 1e-18 &&
              std::abs(sum.high) < kLarge;
    }
    if (!(with_any < 1e-13)) continue;
    relations.push_back(
        {factors.high, total, whole && with_own < 1e-28 && with_any < 4 * kEpsilon});
  }
  return relations;
}

bool holds(const Relation& relation, const Dataset& data, Range rows, ThreadPool& pool) {
  if (relation.is_exact_in_sums) return true;
  if (data.has_integers_beyond(kDoubleBits, rows)) return false;
  constexpr Index kHeight = 512;
  const Array& factors = relation.factors;
  Range cols{0, std::ssize(factors)};
  while (factors[cols.begin] == 0) ++cols.begin;
  while (factors[cols.end - 1] == 0) --cols.end;
  std::atomic<bool> broken = false;
  pool.split(rows.size(), 64 * kHeight, [&](Range own) {
    VectorBuffer cells(cols.size(), kHeight);
    ExtendedVector sums(kHeight);
    for (Index first = own.begin; first < own.end && !broken; first += kHeight) {
      const Range block{rows.begin + first, rows.begin + std::min(first + kHeight, own.end)};
      data.x().read_columns(block, cols, nullptr, cells[0], cells.stride());
      std::fill_n(sums.high.begin(), block.size(), -relation.total);
      for (Index j = cols.begin; j < cols.end; ++j) {
        if (factors[j] != 0)
          sums.add(0, block.size(), factors[j], {cells[j - cols.begin], nullptr});
      }
      if (dot(sums.high, sums.high) != 0) broken = true;
    }
  });
  return !broken;
}

std::vector<Array> factors_of(const std::vector<Relation>& relations) {
  std::vector<Array> factors(relations.size());
  std::ranges::transform(relations, factors.begin(), &Relation::factors);
  return factors;
}

}  // namespace gramfit::detail

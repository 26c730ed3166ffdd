#include "effects/connections.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace gramfit::detail {

Components::Components(const Design& design, Index factor)
    : design_(design),
      factor_(factor),
      parents_(design.factor(factor).levels),
      count_(design.observed_levels(factor)) {
  std::iota(parents_.begin(), parents_.end(), 0);
}

std::int32_t Components::find(std::int32_t code) {
  while (parents_[code] != code) code = parents_[code] = parents_[parents_[code]];
  return code;
}

void Components::join(std::int32_t a, std::int32_t b) {
  if (parents_[a] == parents_[b]) return;
  a = find(a);
  b = find(b);
  if (a == b) return;
  parents_[std::max(a, b)] = std::min(a, b);
  --count_;
}

void Components::link_by(Index other) {
  const auto own = design_.factor(factor_).codes;
  const auto links = design_.factor(other).codes;
  Codes met(design_.factor(other).levels, -1);
  for (Index i = 0; i < design_.rows() && count_ > 1; ++i) {
    if (!design_.is_observed(i)) continue;
    const std::int32_t before = std::exchange(met[links[i]], own[i]);
    join(before < 0 ? own[i] : before, own[i]);
  }
}

void Components::merge(Components& other) {
  for (std::int32_t code = 0; code < std::ssize(parents_); ++code) join(code, other.find(code));
}

Index rank_by_components(const Design& design, std::span<const Index> factors, ThreadPool& pool) {
  std::vector<Index> sorted(factors.begin(), factors.end());
  std::ranges::stable_sort(sorted, std::greater{},
                           [&](Index f) { return design.factor(f).levels; });
  std::vector<Components> partitions;
  std::vector<Index> linking;
  for (Index k = 0; k < std::ssize(sorted); ++k) {
    for (Index j = 0; j < k; ++j) {
      partitions.emplace_back(design, sorted[k]);
      linking.push_back(sorted[j]);
    }
  }
  each_pass(std::ssize(partitions), design.rows(), pool,
            [&](Index k) { partitions[k].link_by(linking[k]); });

  // A larger factor spans the indicators of the components that it makes. Two partitions together
  // span as many dimensions as they have components, less those of their union.
  Index rank = 0;
  for (Index k = 0; k < std::ssize(sorted); ++k) {
    const auto own = std::span(partitions).subspan(k * (k - 1) / 2, k);
    Index spanned = k == 1 ? own[0].count() : 0;
    for (Index a = 0; a < k; ++a) {
      for (Index b = 0; b < a; ++b) {
        Components both = own[a];
        both.merge(own[b]);
        spanned = std::max(spanned, own[a].count() + own[b].count() - both.count());
      }
    }
    rank += design.observed_levels(sorted[k]) - spanned;
  }
  return rank;
}

bool is_nested(const Design& design, Index factor, std::span<const std::int32_t> groups) {
  const auto [codes, levels] = design.factor(factor);
  Codes met(levels, -1);
  for (Index i = 0; i < design.rows(); ++i) {
    if (!design.is_observed(i)) continue;
    const std::int32_t before = std::exchange(met[codes[i]], groups[i]);
    if (before >= 0 && before != groups[i]) return false;
  }
  return true;
}

}  // namespace gramfit::detail

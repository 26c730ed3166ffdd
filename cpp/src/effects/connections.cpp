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

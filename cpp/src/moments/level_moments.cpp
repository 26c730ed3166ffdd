#include "moments/level_moments.hpp"

#include <algorithm>

#include "data/rounding.hpp"
#include "support/text.hpp"

namespace gramfit::detail {

ExtendedVector LevelSums::total() const {
  ExtendedVector sum(width);
  for (Index l = squares.size(); l <= levels(); ++l) sum.add(0, width, 1.0, table.from(l * width));
  return sum;
}

bool LevelSums::in_range() const {
  for (Index l = 0; l < squares.size(); ++l) {
    if (squares.high[l] == 0 && weight(l).high == 0) continue;
    const bool within = squares.high[l] >= kSmallestSquare && squares.high[l] < kLargestSquare;
    if (!within) return false;
  }
  return true;
}

void LevelSums::write(const MomentsData& rest, std::span<const Index> positions,
                      MomentsData& sums) const {
  const ExtendedVector all = total();
  for (Index l = 0; l < levels(); ++l) {
    const Index i = features.begin + l;
    const Extended fraction = weight(l) / all[width - 1];
    const auto cross = [&](Index j) {
      return rest.squares(j).high > 0 ? table[l * width + j] - fraction * all[j] : Extended();
    };
    sums.mean.set(i, fraction);
    for (Index m = 0; m < l; ++m) sums.xx.set(i, features.begin + m, -fraction * weight(m));
    const Extended spread = squares.size() > 0 ? squares[l] - fraction * weight(l)
                                               : fraction * (all[width - 1] - weight(l));
    sums.xx.set(i, i, spread.high > 0 ? spread : Extended());
    for (Index j = 0; j < rest.features(); ++j) {
      sums.xx.set(std::max(i, positions[j]), std::min(i, positions[j]), cross(j));
    }
    for (Index t = 0; t < sums.targets(); ++t) sums.xy[t].set(i, cross(rest.features() + t));
  }
}

void LevelMoments::deviation(Index level, ExtendedVector& out) const {
  const Index count = sums.width - 1;
  std::ranges::fill(out.high, 0.0);
  std::ranges::fill(out.low, 0.0);
  out.add(0, count, 1.0 / sums.weight(level), sums.table.from(level * sums.width));
  out.add(0, count, -1.0 / total_[count], total_.from(0));
}

Statistics LevelMoments::statistics(bool fit_intercept) const {
  Statistics result(features(), rest.targets());
  result.rows = rest.rows;
  result.weight = rest.weight.high;
  const Extended weight = total_[sums.width - 1];
  for (Index j = 0; j < rest.mean.size(); ++j) {
    const Index q = rest.features();
    result.epsilon[position(j)] = j < q ? rest.epsilon[j] : rest.target_epsilon[j - q];
    result.record(position(j), rest.mean.high[j] + total_[j] / weight, rest.squares(j).high,
                  fit_intercept);
  }
  for (Index l = 0; l < sums.levels(); ++l) {
    const Extended fraction = sums.weight(l) / weight;
    result.epsilon[sums.features.begin + l] = kEpsilon;
    result.record(sums.features.begin + l, fraction, (fraction * (weight - sums.weight(l))).high,
                  fit_intercept);
  }
  return result;
}

const std::shared_ptr<const MomentsData>& LevelMoments::expanded() const {
  std::call_once(expanding_, [this] {
    const auto p = static_cast<double>(features());
    require_memory(2 * p * p, text("The cross-products of ", features(), " columns"),
                   "Absorb the category with the most levels, as in the formula y ~ x | id");
    std::vector<Index> origins(features(), -1);
    std::vector<Index> positions;
    for (Index j = 0; j < rest.features(); ++j) origins[positions.emplace_back(position(j))] = j;
    auto whole = std::make_shared<MomentsData>(rest.select(origins));
    sums.write(rest, positions, *whole);
    expanded_ = std::move(whole);
  });
  return expanded_;
}

}  // namespace gramfit::detail

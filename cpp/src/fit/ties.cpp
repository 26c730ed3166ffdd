#include "fit/ties.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "penalty/penalty.hpp"

namespace gramfit::detail {

double zero_median_levels(std::span<double> coef, const Options& options, double alpha) {
  const Penalty& penalty = options.penalty;
  const bool lasso =
      penalty.kind == Penalty::Kind::elastic_net && penalty.l1_ratio == 1 && alpha > 0;
  if (!lasso || !options.fit_intercept || options.categories.empty()) return 0;
  const std::vector<Index> sizes = group_sizes(penalty);
  double total_shift = 0;
  for (const auto [begin, end] : options.categories) {
    if (penalty.standardize && end - begin > 2) continue;  // their unequal scales break the tie
    std::vector<std::pair<double, double>> levels;
    double half = 0;
    bool plain = true;  // a bound or a group's norm would feel the shift
    for (Index j = begin; j < end; ++j) {
      levels.emplace_back(coef[j], penalty.factors.empty() ? 1 : penalty.factors[j]);
      half += levels.back().second * (0.5 - 1e-12);
      plain = plain && bounds_of(penalty, j) == Interval{} && (sizes.empty() || sizes[j] == 1);
    }
    if (!plain) continue;
    std::ranges::sort(levels);
    auto median = levels.begin();
    double sum = median->second;
    while (sum < half) sum += (++median)->second;
    for (Index j = begin; j < end; ++j) coef[j] -= median->first;
    total_shift += median->first;
  }
  return total_shift;
}

}  // namespace gramfit::detail

#include "gramfit/baselines.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "moments/moments_data.hpp"
#include "support/errors.hpp"
#include "support/range.hpp"

namespace gramfit {

using namespace detail;

namespace {

/// A smaller fraction of the weight than this is the rounding error of a level that has no rows.
constexpr double kLeastFraction = 1e-26;

/// Turns the column of zeros just before `others` into 1 minus their sum.
void fill_baseline(MomentsData& sums, Range others) {
  const Index place = others.begin - 1;
  const auto negated_sum = [&](const auto& value) {
    Extended total;
    for (Index j = others.begin; j < others.end; ++j) total -= value(j);
    return total;
  };
  const auto cross = [&](Index i) { return negated_sum([&](Index j) { return sums.xx(i, j); }); };

  const Extended fraction = 1.0 + negated_sum([&](Index j) { return sums.mean[j]; });
  if (fraction.high < kLeastFraction) return;
  sums.mean.set(place, fraction);
  for (Index i = 0; i < sums.features(); ++i) {
    if (i != place) sums.xx.set(std::max(i, place), std::min(i, place), cross(i));
  }
  const Extended squares = cross(place);
  sums.xx.set(place, place, squares.high > 0 ? squares : Extended());
  for (auto& xy : sums.xy) xy.set(place, negated_sum([&](Index j) { return xy[j]; }));
}

}  // namespace

Moments with_baselines(const Moments& moments, std::span<const std::pair<Index, Index>> runs) {
  std::vector<Index> order;
  std::vector<Range> placed;
  Index next = 0;
  for (const auto& [first, count] : runs) {
    if (first < next || count < 0 || count > moments.features() - first) {
      refuse("runs of indicators must ascend, and lie among the features");
    }
    while (next < first) order.push_back(next++);
    order.push_back(-1);
    placed.push_back({std::ssize(order), std::ssize(order) + count});
    while (next < first + count) order.push_back(next++);
  }
  while (next < moments.features()) order.push_back(next++);

  auto sums = std::make_shared<MomentsData>(moments.sums()->select(order));
  if (sums->rows > 0) {
    for (const Range others : placed) fill_baseline(*sums, others);
  }
  return Moments(std::move(sums));
}

}  // namespace gramfit

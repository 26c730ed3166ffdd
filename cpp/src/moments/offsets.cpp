#include "gramfit/offsets.hpp"

#include <memory>
#include <numeric>
#include <vector>

#include "moments/moments_data.hpp"
#include "support/errors.hpp"

namespace gramfit {

Moments with_fixed_coefficients(const Moments& moments, std::span<const Index> features,
                                std::span<const double> values) {
  using namespace detail;
  MomentsData sums = *moments.sums();
  const Index p = sums.features();
  require(features.size() == values.size(), "there must be one value for each fixed feature");
  std::vector<Index> kept(p);
  std::iota(kept.begin(), kept.end(), 0);
  ExtendedVector coef(p);
  for (Index k = 0; const Index j : features) {
    require(j >= 0 && j < p, "there is no feature ", j, " among ", p);
    coef.set(j, values[k++]);
    kept[j] = -1;
  }
  const ExtendedVector cross = sums.xx * coef;
  for (Index t = 0; t < sums.targets(); ++t) {
    const Extended squares = sums.residual_squares(t, coef);
    sums.yy.set(t, squares.high > 0 ? squares : Extended());
    sums.xy[t].add(-1.0, cross);
    sums.mean.set(p + t, sums.target_mean(t) - dot(coef, sums.mean));
  }
  return Moments(std::make_shared<MomentsData>(sums.select(kept)));
}

}  // namespace gramfit

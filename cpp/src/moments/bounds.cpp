#include "gramfit/bounds.hpp"

#include <algorithm>
#include <cmath>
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

std::vector<Index> slack_features(const Moments& moments, Index target,
                                  std::span<const double> coef, bool fit_intercept) {
  using namespace detail;
  const MomentsData sums = fit_intercept ? *moments.sums() : moments.sums()->about_origin();
  require(std::ssize(coef) == sums.features() && target >= 0 && target < sums.targets(),
          "the coefficients and the target must be those of the moments");
  const ExtendedVector point(std::vector<double>(coef.begin(), coef.end()));
  const ExtendedVector fitted = sums.xx * point;
  // Columns in single precision are collinear only to within their own rounding.
  double epsilon = 0;
  for (const double each : sums.epsilon) epsilon = std::max(epsilon, each);
  const double noise =
      1e-11 * std::sqrt(sums.yy.high[target] + sums.squared_terms(coef)) +
      4 * epsilon * std::sqrt(std::max(sums.residual_squares(target, point).high, 0.0));
  std::vector<Index> slack;
  for (Index j = 0; j < sums.features(); ++j) {
    const double slope = (sums.xy[target][j] - fitted[j]).high;
    if (std::abs(slope) <= noise * std::sqrt(sums.xx(j, j).high)) slack.push_back(j);
  }
  return slack;
}

}  // namespace gramfit

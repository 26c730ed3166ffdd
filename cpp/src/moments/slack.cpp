#include "gramfit/slack.hpp"

#include <algorithm>
#include <cmath>

#include "moments/moments_data.hpp"
#include "support/errors.hpp"

namespace gramfit {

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

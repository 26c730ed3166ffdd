#include "moments/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/rounding.hpp"

namespace gramfit::detail {

void Statistics::record(Index column, Extended mean, double scatter, bool fit_intercept) {
  squares[column] = fit_intercept ? scatter : scatter + weight * mean.high * mean.high;
  if (fit_intercept) centre.set(column, mean);
  if (column >= features()) return;
  variance[column] =
      is_constant(scatter, mean.high, weight, epsilon[column]) ? 0 : scatter / weight;
  constant[column] = is_constant(squares[column], centre.high[column], weight, epsilon[column]);
  large_mean |= weight * centre.high[column] * centre.high[column] > 1e4 * squares[column];
  if (constant[column]) return;
  rounding_inflation = std::max(rounding_inflation,
                                std::abs(centre.low[column]) * std::sqrt(weight / squares[column]));
}

void Statistics::finish_centring(std::span<const double> vector, double* products) const {
  if (rounding_inflation == 1) return;
  const double sum = std::accumulate(vector.begin(), vector.end(), 0.0);
  kernels().add_scaled(products, -sum, centre.low.data(), features());
}

double Statistics::total_squares(Index target) const {
  const Index j = features() + target;
  return is_constant(squares[j], centre.high[j], weight, epsilon[j]) ? 0 : squares[j];
}

Solution Statistics::solution(Index target, const ExtendedVector& coef, double rss) const {
  Solution solution = solution_about(centre, target, coef);
  solution.rss = rss;
  solution.tss = total_squares(target);
  return solution;
}

Solution solution_about(const ExtendedVector& centre, Index target, const ExtendedVector& coef) {
  const Extended intercept = centre[coef.size() + target] - dot(coef, centre);
  Solution solution;
  solution.coef = coef.rounded();
  solution.intercept = intercept.high;
  solution.correction =
      intercept.low + kernels().dot(coef.low.data(), centre.high.data(), coef.size());
  return solution;
}

}  // namespace gramfit::detail

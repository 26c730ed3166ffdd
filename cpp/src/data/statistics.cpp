#include "data/statistics.hpp"

#include "model/objective.hpp"

namespace gramfit::detail {

void Statistics::record(Index column, Extended mean, double scatter, bool fit_intercept) {
  squares[column] = fit_intercept ? scatter : scatter + weight * mean.high * mean.high;
  if (fit_intercept) centre.set(column, mean);
  if (column >= features()) return;
  variance[column] = is_constant(scatter, mean.high, weight) ? 0 : scatter / weight;
  absent[column] = is_constant(squares[column], centre.high[column], weight);
  distant |= weight * centre.high[column] * centre.high[column] > 1e4 * squares[column];
}

Solution Statistics::solution(Index target, const ExtendedVector& coef, double rss) const {
  Solution solution;
  solution.coef = coef.rounded();
  solution.intercept = (centre[features() + target] - dot(coef, centre)).high;
  solution.rss = rss;
  solution.tss = squares[features() + target];
  return solution;
}

}  // namespace gramfit::detail

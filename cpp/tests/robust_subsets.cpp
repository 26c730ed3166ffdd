// Robust fits and subsets, through the public interface.
#include "problems.hpp"

using namespace gramfit;
using namespace testing;

TEST_CASE("a robust fit passes through most rows") {
  const Values x = {0, 1, 2, 3, 4, 5, 6};
  const Values y = {1, 3, 5, 70, 9, 11, 13};
  const RobustFit result = fit_robust({column(x), column(y)});
  CHECK_NEAR(result.fit.targets[0].coef, {2});
  CHECK_NEAR(result.weights, {1, 1, 1, 0, 1, 1, 1});
  CHECK(result.summaries[0].exact);
  CHECK_ERROR(InvalidInput, "threshold", fit_robust({column(x), column(y)}, {.threshold = 0}));
}

TEST_CASE("the best subset of one column") {
  const SubsetFit result = best_subset(y_on(kA, kB), {.max_features = 1});
  CHECK_NEAR(result.paths[0].rss, {40, 342.0 / 35});
  CHECK_NEAR(result.fit.targets[0].coef, {kSlope, 0});
  CHECK(result.paths[0].proved);
  CHECK_ERROR(InvalidInput, "widths", best_subset(y_on(kA, kB), {.widths = {3}}));
}

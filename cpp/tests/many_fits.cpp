// Every group and window equals a separate fit of its rows.
#include "problems.hpp"

using namespace gramfit;
using namespace testing;

namespace {

Values coef_of(const Fits& fits, Index i) {
  Values coef;
  for (Index at = i; at < std::ssize(fits.coef); at += fits.size()) coef.push_back(fits.coef[at]);
  return coef;
}

}  // namespace

TEST_CASE("each group has its own fit") {
  const std::vector<std::int32_t> groups{0, 2, 0, 2, 0, -1};
  const GroupFits fits = fit_groups(y_on(kA), groups, 3);
  CHECK_NEAR(coef_of(fits, 0), {0.75});
  CHECK_NEAR(coef_of(fits, 2), {1});
  CHECK(std::isnan(fits.intercept[1]));
  CHECK(fits.undetermined == 1);
  const auto predicted = predict_groups(column(kA), groups, fits);
  CHECK_NEAR(predicted[3], 5);
  CHECK(std::isnan(predicted[5]));
  CHECK_ERROR(InvalidInput, "from -1 to 1", fit_groups(y_on(kA), groups, 2));
}

TEST_CASE("groups are fitted from their moments as from their rows") {
  const Problem problem(900, 6, 1.0);
  std::vector<std::int32_t> groups(900);
  for (std::int32_t i = 0; i < 900; ++i) groups[i] = i / 300;
  const Data data = problem.part(0, 900);
  const Options ridge{.penalty = Penalty::ridge(5)};
  const Values expected = fit(problem.part(300, 300), ridge).targets[0].coef;
  CHECK_NEAR(coef_of(fit_groups(data, groups, 3, ridge), 1), expected, 1e-10);
  const std::vector<Moments> moments = MomentsReader().read_groups(data, groups, 3);
  CHECK_NEAR(coef_of(fit_groups(moments, ridge), 1), expected, 1e-10);
}

TEST_CASE("each window has its own fit") {
  for (const double gap : {1.0, kTinyGap}) {
    for (const Index length : {20, 3000}) {
      CAPTURE(gap);
      CAPTURE(length);
      const Problem problem(5000, 6, gap);
      const Options ridge{.penalty = Penalty::ridge(1e-9)};
      const RollingFits fits =
          fit_rolling(problem.part(0, 5000), {.length = static_cast<double>(length)}, ridge);
      CHECK(std::isnan(fits.intercept[length - 2]));
      for (const Index i : {length - 1, Index{4096}, Index{4999}}) {
        const Fit alone = fit(problem.part(i + 1 - length, length), ridge);
        CHECK_NEAR(coef_of(fits, i), alone.targets[0].coef, 1e-9);
      }
    }
  }
}

TEST_CASE("windows in time stay within their units") {
  const std::vector<std::int32_t> units{0, 1, 0, 1, 0, 1};
  std::vector<std::int64_t> time{1, 1, 2, 5, 3, 6};
  const Windows windows{.length = 2, .min_rows = 2, .time = time, .units = units};
  const RollingFits fits = fit_rolling(y_on(kA), windows);
  CHECK_NEAR(fits.coef[2], 0.5);
  CHECK(std::isnan(fits.coef[3]));
  CHECK_NEAR(fits.coef[5], 2);
  CHECK_NEAR(fits.forecast[4], 3);
  time[5] = 4;
  CHECK_ERROR(InvalidInput, "backwards at row 5", fit_rolling(y_on(kA), windows));
}

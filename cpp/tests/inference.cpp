#include <cmath>
#include <limits>

#include "problems.hpp"

namespace testing {
namespace {

using gramfit::Inference;
using gramfit::InvalidInput;
using gramfit::Moments;

Inference inference_of(const gramfit::Data& data) { return Inference(Moments::from_data(data)); }

TEST_CASE("standard errors of a line") {
  const auto data = y_on(kA);
  const Inference line = inference_of(data);
  const double variance = 342.0 / 35 / 4;
  CHECK_NEAR(line.summaries().at(0).standard_error,
             Values{std::sqrt(variance * 13 / 15), std::sqrt(variance / 17.5)});
  CHECK_NEAR(line.summaries(data, gramfit::Covariance::hc3).at(0).standard_error,
             Values{1.5312745, 0.5878959}, 1e-7);

  const std::array seven{7.0};
  const auto forecast = line.forecast(gramfit::column(seven));
  CHECK_NEAR(forecast.mean, Values{8.6});
  CHECK_NEAR(forecast.variance, Values{13.0 / 15});
}

// Without row 6 the line is 3/5 + 4a/5, with an RSS of 18/5, and it misses that row by 18/5.
TEST_CASE("a row has one studentised residual in the fit and out of it") {
  const auto data = y_on(kA);
  const double studentised = 3.6 / std::sqrt(1.2 * 2.1);
  const auto within = inference_of(data).influence(data);
  CHECK_NEAR(within.residual[5], 12.0 / 7);
  CHECK_NEAR(within.leverage[5], 11.0 / 21);
  CHECK_NEAR(within.studentised[5], studentised);
  CHECK_NEAR(within.cooks_distance[5], 3.6 * 3.6 * 11 / 21 / (2 * 342.0 / 35 / 4));

  auto first_five = data;
  first_five.weights = gramfit::column(kWithoutLast);
  const std::array<std::uint8_t, 6> last{0, 0, 0, 0, 0, 1};
  const auto without = inference_of(first_five).influence(data, last);
  CHECK_NEAR(without.residual[5], 3.6);
  CHECK_NEAR(without.leverage[5], 1.1);
  CHECK_NEAR(without.studentised[5], studentised);
  CHECK(std::isnan(inference_of(first_five).influence(first_five).residual[5]));
}

TEST_CASE("a term that rests on one row or cluster has no error") {
  using gramfit::Obstacle;
  const Six last{0, 0, 0, 0, 0, 1};
  const auto data = y_on(kA, last);
  const auto rows = inference_of(data).summaries(data, gramfit::Covariance::hc0).at(0);
  CHECK(rows.obstacles == (std::vector{Obstacle::none, Obstacle::none, Obstacle::single_row}));
  CHECK(std::isnan(rows.standard_error[2]));
  CHECK(std::isnan(rows.f));
  const std::array<Index, 6> groups{0, 0, 1, 1, 2, 2};
  const auto pairs = inference_of(data).summaries(data, gramfit::Covariance::cluster, groups).at(0);
  CHECK(pairs.obstacles == (std::vector{Obstacle::none, Obstacle::none, Obstacle::single_cluster}));
}

// Within the pairs, y rises by 2, 3 and 5. So the slope is 10/3, the scores are -2/3, -1/6 and 5/6,
// and the squares of a add up to 3/2. K is 2.
TEST_CASE("levels nested in the clusters do not count") {
  const Six second{0, 0, 1, 1, 0, 0};
  const Six third{0, 0, 0, 0, 1, 1};
  const auto data = y_on(kA, second, third);
  const std::array<Index, 6> groups{0, 0, 1, 1, 2, 2};
  const auto found = inference_of(data).summaries(data, gramfit::Covariance::cluster, groups).at(0);
  CHECK_NEAR(found.standard_error[1], std::sqrt(7.0 / 6 * 1.5 * 5 / 4) / 1.5);
}

TEST_CASE("inference follows the fit's intercept") {
  const auto fit = gramfit::fit(y_on(kA), {.fit_intercept = false});
  REQUIRE(fit.moments);
  CHECK_NEAR(Inference(fit.moments.value()).summaries().at(0).coef, Values{107.0 / 91});
  CHECK_NEAR(Inference(fit.moments.value(), true).summaries().at(0).coef, Values{-0.6, 46.0 / 35});
}

TEST_CASE("ids are any numbers") {
  const std::array<Index, 6> ids{1000, -7, std::numeric_limits<Index>::max(), -7, 1000, 3};
  std::array<std::int32_t, 6> codes = {};
  const auto first_rows = gramfit::number_groups(std::array{gramfit::column(ids)}, codes);
  CHECK(codes == (std::array<std::int32_t, 6>{2, 0, 3, 0, 2, 1}));
  CHECK(first_rows == (std::vector<Index>{1, 5, 0, 2}));

  const auto data = y_on(kA);
  const auto line = inference_of(data);
  const gramfit::ErrorModel numbered{gramfit::Covariance::cluster, {gramfit::column(codes)}};
  CHECK_NEAR(line.summaries(data, gramfit::Covariance::cluster, ids).at(0).standard_error,
             line.summaries(data, numbered).at(0).standard_error);
}

// The mean is 4, so the residuals are -3, -1, -2, 1, 0 and 5. Their squares add up to 40, and the
// products of neighbours to 3.
TEST_CASE("dependent errors of a mean") {
  using gramfit::Covariance;
  const Six constant = rescaled(kA, 0, 1);
  const auto data = y_on(constant);
  const auto summary = [&](const gramfit::ErrorModel& errors) {
    return inference_of(data).summaries(data, errors).at(0);
  };
  CHECK_NEAR(summary({.covariance = Covariance::hac, .lags = 1}).standard_error[0],
             std::sqrt(43 * 1.2) / 6);
  // By pairs the totals are -4, -1 and 5, and by halves -6 and 6. Only the first and the last two
  // rows share both.
  const Six pairs{0, 0, 1, 1, 2, 2};
  const Six halves{0, 0, 0, 1, 1, 1};
  const auto both =
      summary({Covariance::cluster, {gramfit::column(pairs), gramfit::column(halves)}});
  CHECK_NEAR(both.standard_error[0], std::sqrt((42 + 72 - 46) * 2.0) / 6);
  CHECK(both.clusters == (std::vector<Index>{3, 2}));
  CHECK(both.df_test == 1);
  const auto periods = summary({Covariance::dk, {}, gramfit::column(pairs), 1});
  CHECK_NEAR(periods.standard_error[0], std::sqrt((42 + 4 - 5) * 1.5) / 6);
  CHECK_ERROR(InvalidInput, "from 0 to 5", summary({.covariance = Covariance::hac, .lags = 6}));
}

TEST_CASE("tests of a line") {
  const auto summary = inference_of(y_on(kA)).summaries().at(0);
  const double variance = 342.0 / 35 / 4;
  CHECK_NEAR(summary.estimates.covariance(),
             Values{variance * 13 / 15, -variance / 5, -variance / 5, variance / 17.5});
  const auto slope = summary.estimates.test({.zero = {1}});
  CHECK_NEAR(Values{slope.f, slope.sum_of_squares}, Values{summary.f, 1058.0 / 35});
  const gramfit::Restriction at_seven{{{0, 1}, {1, 7}}, 8};
  const auto found = gramfit::Estimates(summary.estimates.record()).test({{at_seven}});
  CHECK_NEAR(Values{found.estimate, found.standard_error, found.f},
             Values{8.6, std::sqrt(variance * 13 / 15), 0.36 / (variance * 13 / 15)});
  CHECK_ERROR(InvalidInput, "coefficient 2", summary.estimates.test({.zero = {2}}));
}

TEST_CASE("tests of any estimates") {
  const gramfit::Estimates two(Values{1e-20, 2e20}, Values{2e-40, 1, 1, 2e40}, 10);
  const auto joint = two.test({.zero = {0, 1}});
  CHECK_NEAR(joint.f, 1.0);
  CHECK(joint.df_num == 2);
  CHECK_NEAR(two.test({.zero = {1}, .given = {0}}).f, 1.5);
  const gramfit::Estimates tied(Values{1, 2}, Values{0.1, 0.3, 0.3, 0.9}, 10);
  CHECK(tied.test({.zero = {0, 1}}).obstacle == gramfit::Obstacle::singular);
  CHECK_ERROR(InvalidInput, "need 4", gramfit::Estimates(Values{1, 2}, Values{1}, 10));
}

TEST_CASE("a constant among the columns is an intercept") {
  const Six ones = rescaled(kA, 0, 1);
  const auto data = y_on(ones, kA);
  const auto summary = Inference(Moments::from_data(data), false).summaries().at(0);
  CHECK_NEAR(Values{summary.tss, summary.r2, summary.f}, Values{40, 529.0 / 700, 4 * 1058.0 / 342});
  CHECK_NEAR(gramfit::fit(data, {.fit_intercept = false}).targets.at(0).r2, 529.0 / 700);
}

TEST_CASE("a row that breaks a dependence is undetermined") {
  const Six twice = rescaled(kA, 2);
  const auto domain = gramfit::fit(y_on(kA, twice)).domain;
  const std::array rows{7.0, 14.0, 1.0, 0.0};
  REQUIRE(domain);
  CHECK(undetermined_rows(gramfit::row_major(rows.data(), 2, 2), domain.value()) ==
        std::vector<Index>{1});
  CHECK(!gramfit::fit(y_on(kA, kB)).domain);
}

TEST_CASE("variance inflation") {
  const auto two = inference_of(y_on(kA, kB)).collinearity();
  const double correlation = -5.5 / 17.5;
  CHECK_NEAR(two.correlation, Values{1, correlation, correlation, 1});
  CHECK_NEAR(two.inflation, Values(2, 1 / (1 - correlation * correlation)));
  CHECK_NEAR(two.deviation, Values(2, std::sqrt(17.5 / 6)));

  const Six twice = rescaled(kA, 2);
  const Six constant = rescaled(kA, 0, 0.1);
  const auto faulty = inference_of(y_on(kA, twice, constant)).collinearity();
  CHECK(std::isinf(faulty.inflation[0]));
  CHECK(std::isinf(faulty.inflation[1]));
  CHECK(std::isnan(faulty.inflation[2]));
}

TEST_CASE("coordinates are orthonormal") {
  const auto data = y_on(kA, kB);
  const Values cells = inference_of(data).coordinates(data.x);
  Values products;
  for (const Index first : {0, 6, 12}) {
    for (const Index second : {0, 6, 12}) {
      products.push_back(std::inner_product(&cells[first], &cells[first] + 6, &cells[second], 0.0));
    }
  }
  CHECK_NEAR(products, Values{1, 0, 0, 0, 1, 0, 0, 0, 1});
}

TEST_CASE("taking rows") {
  const auto data = y_on(kA, kB);
  const std::array<Index, 4> rows{4, 0, 1, 1};
  CHECK_NEAR(gramfit::take(data.x, rows, 0, 2), Values{5, 1, 2, 2, 1, 2, -1, -1});
  CHECK_ERROR(InvalidInput, "outside X", gramfit::take(data.x, rows, 1, 2));
  CHECK_ERROR(InvalidInput, "outside X", gramfit::take(data.x, std::array<Index, 1>{6}, 0, 1));
}

TEST_CASE("inference refuses other data") {
  const Inference line = inference_of(y_on(kA));
  CHECK_ERROR(InvalidInput, "2 columns", line.influence(y_on(kA, kB)));
  CHECK_ERROR(InvalidInput, "marks", line.influence(y_on(kA), std::array<std::uint8_t, 1>{}));
  CHECK_ERROR(InvalidInput, "differs", line.summaries(y_on(kB), gramfit::Covariance::hc0));
  const Six gaps = rescaled(kA, std::nan(""));
  CHECK_ERROR(gramfit::BadValue, "row 0", line.influence(y_on(gaps)));
}

}  // namespace
}  // namespace testing

#include <cmath>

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

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "problems.hpp"

namespace testing {
namespace {

using gramfit::column;

// Within the first two levels, x departs from its mean by -1, 0 and 1, and y by -2, 0, 2 and by
// -4, 1, 3. The last row is a singleton.
constexpr std::array<std::int32_t, 7> kCodes{0, 1, 0, 1, 0, 1, 2};
constexpr std::array<double, 7> kX{1, 11, 2, 12, 3, 13, 4};
constexpr std::array<double, 7> kY{3, 0, 5, 5, 7, 7, 12};

TEST_CASE("absorbed effects") {
  const auto fit = gramfit::fit_panel({column(kX), column(kY)}, {.factors = {{kCodes, 3}}});
  CHECK_NEAR(fit.coef, Values{2.75});
  CHECK_NEAR(fit.factors.at(0).effects, Values{-0.5, -29, 1});
  CHECK_NEAR(fit.summary.standard_error, Values{std::sqrt(3.75 / 3 / 4)});
  CHECK(fit.singletons == 1);
  CHECK(fit.summary.df_resid == 3);
}

TEST_CASE("an instrument with absorbed effects") {
  std::vector<double> columns(kX.begin(), kX.end());
  columns.insert(columns.end(), {0, 0, 1, 1, 1, 1, 0});
  const auto fit =
      gramfit::fit_panel({gramfit::col_major(columns.data(), 7, 2), column(kY)},
                         {.factors = {{kCodes, 3}}, .endogenous = 1, .instruments = 1});
  CHECK_NEAR(fit.coef, Values{3});
  CHECK_NEAR(Values{fit.first_stage.at(0).f}, Values{9});
}

TEST_CASE("factors that do not suit the data") {
  const gramfit::Data data{column(kX), column(kY)};
  const std::span codes(kCodes);
  for (const gramfit::FactorView factor :
       {gramfit::FactorView{codes, 2}, {codes, 0}, {codes.first(6), 3}}) {
    CHECK_THROWS_AS(gramfit::fit_panel(data, {.factors = {factor}}), gramfit::InvalidInput);
  }
  CHECK_THROWS_AS(gramfit::fit_panel(data, {.endogenous = 1, .instruments = 1}),
                  gramfit::InvalidInput);
}

}  // namespace
}  // namespace testing

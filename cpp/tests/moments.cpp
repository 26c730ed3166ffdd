// Moments merge, select and serialise without changing the fit.
#include "problems.hpp"

using namespace gramfit;
using namespace testing;

TEST_CASE("moments hold counts and means") {
  const Moments moments = Moments::from_data({column(kA), column(kY), column(kWithoutLast)});
  CHECK(moments.features() == 1);
  CHECK(moments.targets() == 1);
  CHECK(moments.rows() == 5);
  CHECK_NEAR(moments.means(), {3, 3});
  CHECK_NEAR(moments.record().high, {5, 3, 3, 10, 8, 10});
}

TEST_CASE("merged moments give the fit of all rows") {
  for (const double gap : {1.0, kTinyGap}) {
    CAPTURE(gap);
    const Problem problem(9000, 6, gap);
    Moments total = Moments::from_data(problem.part(0, 1));
    total += Moments::from_data(problem.part(1, 20));
    total += Moments::from_data(problem.part(21, 8979));
    CHECK(total.rows() == 9000);
    CHECK_NEAR(fit(total).targets[0].coef, problem.coef, 1e-12);
  }
}

TEST_CASE("a reader gives the same bits for chunk after chunk") {
  const Problem problem(150'000, 6, 1.0);
  MomentsReader reader({.threads = 2});
  for (const Index first : {0, 1000}) {
    CAPTURE(first);
    const Data chunk = problem.part(first, 100'000);
    CHECK(reader.read(chunk).record().high == Moments::from_data(chunk).record().high);
  }
}

TEST_CASE("moments of no rows merge but do not fit") {
  const Six zeros{};
  const Moments empty = Moments::from_data({column(kB), column(kY), column(zeros)});
  CHECK_ERROR(InvalidInput, "zero", fit(empty));
  CHECK_NEAR(fit(empty + Moments::from_data(y_on(kA))).targets[0].coef, {kSlope});
}

TEST_CASE("moments of other columns do not merge") {
  CHECK_ERROR(InvalidInput, "same columns",
              Moments::from_data(y_on(kA)) + Moments::from_data(y_on(kA, kB)));
}

TEST_CASE("selected moments give the fit of those columns") {
  const Moments moments = Moments::from_data(y_on(kB, kA));
  CHECK_NEAR(fit(moments.select(std::vector<Index>{1, -1})).targets[0].coef, {kSlope, 0});
  CHECK_ERROR(InvalidInput, "no feature 2", moments.select(std::vector<Index>{2}));
}

// The groups' means are 2, 7/2 and 13/2, and the fit of least norm measures them from 4.
TEST_CASE("a baseline level can be restored") {
  using Runs = std::vector<std::pair<Index, Index>>;
  const std::array<std::int32_t, 6> codes{0, 0, 1, 1, 2, 2};
  const Moments two = Moments::from_data({indicators(codes.data(), 6, 2, 1), column(kY)});
  const Moments three = with_baselines(two, Runs{{0, 2}});
  CHECK_NEAR(three.means(), {1.0 / 3, 1.0 / 3, 1.0 / 3, 4});
  CHECK_NEAR(fit(three).targets[0].coef, {-2, -0.5, 2.5});
  CHECK_ERROR(InvalidInput, "among the features", with_baselines(two, Runs{{1, 2}}));
}

TEST_CASE("a record restores the same bits") {
  const Moments moments = Moments::from_data(Problem(50, 4, kTinyGap).data());
  MomentsRecord record = moments.record();
  CHECK(fit(Moments(record)).targets[0].coef == fit(moments).targets[0].coef);
  record.high.pop_back();
  CHECK_ERROR(InvalidInput, "inconsistent", Moments(record));
}

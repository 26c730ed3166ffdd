// Moments merge, select and serialise without changing the fit.
#include "problems.hpp"

using namespace gramfit;
using namespace testing;

TEST(moments_hold_counts_and_means) {
  const Moments moments = Moments::from_data({column(kA), column(kY), column(kWithoutLast)});
  CHECK(moments.features() == 1 && moments.targets() == 1 && moments.rows() == 5);
  CHECK_NEAR(moments.means(), {3, 3});
  CHECK_NEAR(moments.record().high, {5, 3, 3, 10, 8, 10});
}

TEST(merged_moments_give_the_fit_of_all_rows) {
  for (const double gap : {1.0, kTinyGap}) {
    const Problem problem(9000, 6, gap);
    Moments total = Moments::from_data(problem.part(0, 1));
    total += Moments::from_data(problem.part(1, 20));
    total += Moments::from_data(problem.part(21, 8979));
    CHECK(total.rows() == 9000);
    CHECK_NEAR(fit(total).targets[0].coef, problem.coef, 1e-12);
  }
}

TEST(a_reader_gives_the_same_bits_for_chunk_after_chunk) {
  const Problem problem(150'000, 6, 1.0);
  MomentsReader reader({.threads = 2});
  for (const Index first : {0, 1000}) {
    const Data chunk = problem.part(first, 100'000);
    CHECK(reader.read(chunk).record().high == Moments::from_data(chunk).record().high);
  }
}

TEST(moments_of_no_rows_merge_but_do_not_fit) {
  const Moments empty = Moments::from_data({column(kB), column(kY), column(Six{})});
  CHECK_THROWS(InvalidInput, "zero", fit(empty));
  CHECK_NEAR(fit(empty + Moments::from_data(y_on(kA))).targets[0].coef, {kSlope});
}

TEST(moments_of_other_columns_do_not_merge) {
  CHECK_THROWS(InvalidInput, "same columns",
               Moments::from_data(y_on(kA)) + Moments::from_data(y_on(kA, kB)));
}

TEST(selected_moments_give_the_fit_of_those_columns) {
  const Moments moments = Moments::from_data(y_on(kB, kA));
  CHECK_NEAR(fit(moments.select(std::vector<Index>{1, -1})).targets[0].coef, {kSlope, 0});
  CHECK_THROWS(InvalidInput, "no feature 2", moments.select(std::vector<Index>{2}));
}

// The groups' means are 2, 7/2 and 13/2, and the fit of least norm measures them from 4.
TEST(a_baseline_level_can_be_restored) {
  using Runs = std::vector<std::pair<Index, Index>>;
  const std::array<std::int32_t, 6> codes{0, 0, 1, 1, 2, 2};
  const Moments two = Moments::from_data({indicators(codes.data(), 6, 2, 1), column(kY)});
  const Moments three = with_baselines(two, Runs{{0, 2}});
  CHECK_NEAR(three.means(), {1.0 / 3, 1.0 / 3, 1.0 / 3, 4});
  CHECK_NEAR(fit(three).targets[0].coef, {-2, -0.5, 2.5});
  CHECK_THROWS(InvalidInput, "among the features", with_baselines(two, Runs{{1, 2}}));
}

TEST(a_record_restores_the_same_bits) {
  const Moments moments = Moments::from_data(Problem(50, 4, kTinyGap).data());
  MomentsRecord record = moments.record();
  CHECK(fit(Moments(record)).targets[0].coef == fit(moments).targets[0].coef);
  record.high.pop_back();
  CHECK_THROWS(InvalidInput, "inconsistent", Moments(record));
}

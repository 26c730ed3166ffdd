// Least squares and ridge against exact answers.
#include "problems.hpp"

using namespace gramfit;
using namespace testing;

TEST_CASE("one predictor") {
  for (const Solver solver : {Solver::automatic, Solver::summation, Solver::cholesky}) {
    CAPTURE(solver);
    const Solution model = solve(y_on(kA), {.solver = solver});
    CHECK_NEAR(model.coef, {kSlope});
    CHECK_NEAR(model.intercept, -0.6);
    CHECK_NEAR(model.rss, 342.0 / 35);
    CHECK_NEAR(model.tss, 40);
    CHECK_NEAR(model.r2, 529.0 / 700);
    CHECK_NEAR(model.adjusted_r2, 389.0 / 560);
    CHECK(model.stop == Stop::exact);
  }
  const Line line = fit_line(column(kA), column(kY));
  CHECK_NEAR({line.slope, line.intercept, line.r2}, {kSlope, -0.6, 529.0 / 700});
}

TEST_CASE("two predictors") {
  const Fit result = fit(y_on(kA, kB));
  CHECK_NEAR(result.targets[0].coef, {673.0 / 552, -167.0 / 552});
  CHECK_NEAR(result.targets[0].intercept, -8.0 / 69);
  CHECK(result.solver == Solver::cholesky);
  CHECK(result.rows == 6);
}

TEST_CASE("units change nothing") {
  const Fit result = fit(y_on(rescaled(kA, 1e-9), rescaled(kB, 1e9)));
  CHECK_NEAR(result.targets[0].coef[0], 1e9 * 673 / 552);
  CHECK_NEAR(result.targets[0].coef[1], -1e-9 * 167 / 552);
  CHECK(result.targets[0].rank == 2);
  CHECK(result.collinear.empty());
}

TEST_CASE("offsets change nothing") {
  const Solution stamps = solve(y_on(rescaled(kA, 2592000, 1.8e9), rescaled(kB, 0.01)));
  CHECK_NEAR(stamps.coef[0], 673.0 / 552 / 2592000);
  CHECK_NEAR(stamps.coef[1], -100.0 * 167 / 552);
  CHECK_NEAR(solve(y_on(rescaled<float>(kA, 1, 1e7))).coef[0], kSlope);
  CHECK_NEAR(solve(y_on(rescaled<std::int64_t>(kA, 4e9))).coef[0], kSlope / 4e9);
}

TEST_CASE("collinear columns get the least norm") {
  const Fit result = fit(y_on(kA, rescaled(kA, 2)));
  CHECK_NEAR(result.targets[0].coef, {46.0 / 175, 92.0 / 175});
  CHECK(result.targets[0].rank == 1);
  CHECK(result.collinear == std::vector<Index>{0, 1});
}

TEST_CASE("the dummy trap") {
  const std::array<std::int32_t, 6> codes{0, 0, 1, 1, 2, 2};
  const Fit result = fit({indicators(codes.data(), 6, 3), column(kY)});
  CHECK_NEAR(result.targets[0].coef, {-2, -0.5, 2.5});
  CHECK_NEAR(result.targets[0].intercept, 4);
  CHECK(result.targets[0].rank == 2);
  CHECK(result.collinear == std::vector<Index>{0, 1, 2});
}

TEST_CASE("constant columns") {
  const Six constant = rescaled(kA, 0, 0.1);
  const Solution model = solve(y_on(kA, constant));
  CHECK_NEAR(model.coef[0], kSlope);
  CHECK(model.coef[1] == 0);
  const Solution flat = solve({column(kA), column(constant)});
  CHECK(flat.coef[0] == 0);
  CHECK(flat.intercept == 0.1);
  CHECK(flat.r2 == 1);
}

TEST_CASE("a row of weight zero is absent") {
  const Fit result = fit({column(kA), column(kY), column(kWithoutLast)});
  CHECK_NEAR(result.targets[0].coef, {0.8});
  CHECK_NEAR(result.targets[0].intercept, 0.6);
  CHECK(result.rows == 5);
}

TEST_CASE("no intercept") {
  const Solution model = solve(y_on(kA), {.fit_intercept = false});
  CHECK_NEAR(model.coef, {107.0 / 91});
  CHECK_NEAR(model.r2, 1 - 927.0 / (91 * 136));
  CHECK(model.intercept == 0);
}

TEST_CASE("ridge") {
  const Solution model = solve(y_on(kA), {.penalty = Penalty::ridge(2.5)});
  CHECK_NEAR(model.coef, {23.0 / 20});
  CHECK_NEAR(model.intercept, -1.0 / 40);
}

TEST_CASE("several targets") {
  const std::array<double, 12> both{1, 3, 2, 5, 4, 9, 2, -1, 0, 3, 1, -2};
  const Fit result = fit({column(kA), col_major(both.data(), 6, 2)});
  CHECK_NEAR(result.targets.at(0).coef, {kSlope});
  CHECK_NEAR(result.targets.at(1).coef, {-11.0 / 35});
  Values out(4);
  predict(column(kA.data(), 2), Values{2, 3}, Values{10, 20}, out);
  CHECK(out == Values{12, 23, 14, 26});
}

TEST_CASE("every width around the register tiles") {
  for (const Index cols : {1, 2, 3, 6, 7, 8, 15, 23, 24, 33}) {
    CAPTURE(cols);
    for (const Index rows : {Index{101}, 30'001 / cols + 500}) {
      CAPTURE(rows);
      const Problem problem(rows, cols);
      const Solution model = solve(problem.data());
      CHECK_NEAR(model.coef, problem.coef, 1e-13);
      CHECK_NEAR(model.intercept, Problem::kIntercept, 1e-10);
      CHECK_NEAR(model.rss, problem.rss, 1e-11);
    }
  }
}

TEST_CASE("ill conditioned data keeps its digits") {
  for (const Index rows : {60, 9001}) {
    CAPTURE(rows);
    const Problem problem(rows, 9, kTinyGap);
    const Solution model = solve(problem.data());
    CHECK_NEAR(model.coef, problem.coef, 1e-12);
    CHECK(model.rank == 9);
  }
}

TEST_CASE("ridge on more columns than rows is optimal") {
  constexpr double kAlpha = 1e4;
  const Problem problem(60, 700);
  const Solution model = solve(problem.data(), {.penalty = Penalty::ridge(kAlpha)});
  Values implied = problem.correlations(model.coef, model.intercept);
  for (double& value : implied) value /= kAlpha;
  CHECK_NEAR(model.coef, implied, 1e-9);
}

TEST_CASE("least squares on more columns than rows interpolates") {
  const Problem problem(40, 300);
  // Of each pair of identical rows, only the first.
  const DenseView x = strided(problem.x.data(), 20, 300, 600, 1);
  const Values y(problem.y.begin(), problem.y.begin() + 20);
  const Solution model = solve({x, column(y)});
  CHECK_NEAR(predict(x, model), y, 1e-12);
  CHECK(model.rank == 19);
}

TEST_CASE("sums of squares of a fit") {
  const Values fitted = predict(column(kA), solve(y_on(kA)));
  const SumsOfSquares sums = sums_of_squares(column(kY), column(fitted)).at(0);
  CHECK_NEAR({sums.rss, sums.ess, sums.tss, sums.weight}, {342.0 / 35, 1058.0 / 35, 40, 6});
}

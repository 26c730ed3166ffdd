// Bad input throws the documented exception, which names the place.
#include <limits>

#include "problems.hpp"

using namespace gramfit;
using namespace testing;

namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Six with(Six values, int row, double value) {
  values[row] = value;
  return values;
}

}  // namespace

TEST_CASE("a bad cell is located") {
  for (const double bad : {kNan, kInfinity, -kInfinity}) {
    CAPTURE(bad);
    const auto x = CHECK_ERROR(BadValue, "row 4, column 1", fit(y_on(kA, with(kB, 4, bad))));
    CHECK(x.argument == BadValue::Argument::x);
    CHECK(x.row == 4);
    CHECK(x.column == 1);
    const Six spoilt = with(kY, 2, bad);
    const auto y = CHECK_ERROR(BadValue, "row 2", fit({column(kA), column(spoilt)}));
    CHECK(y.argument == BadValue::Argument::y);
    CHECK(y.row == 2);
    CHECK_ERROR(BadValue, "row 2", predict(column(spoilt), solve(y_on(kA))));
  }
}

TEST_CASE("a bad cell is located in threaded and wide fits") {
  for (Problem problem : {Problem(70'000, 3), Problem(30, 400)}) {
    CAPTURE(problem);
    problem.x[(problem.rows - 2) * problem.cols + 2] = kNan;
    const auto error = CHECK_ERROR(BadValue, "NaN", fit(problem.data(), {}, {.threads = 3}));
    CHECK(error.row == problem.rows - 2);
    CHECK(error.column == 2);
  }
}

TEST_CASE("rows with gaps can be skipped") {
  const Six gapped = with(kA, 5, kNan);
  const auto complete = complete_rows(column(gapped));
  CHECK(complete == std::vector<std::uint8_t>{1, 1, 1, 1, 1, 0});
  Data data{column(gapped), column(kY), column(complete)};
  CHECK_ERROR(BadValue, "row 5", fit(data));
  data.skip_zero_weight = true;
  CHECK_NEAR(solve(data).coef, {0.8});
}

TEST_CASE("gaps are found in any column and storage") {
  Problem problem(2500, 70);
  std::vector<std::uint8_t> expected(problem.rows, 1);
  for (const Index row : {0, 1023, 1024, 2499}) {
    problem.x[row * 70 + row % 70] = kNan;
    expected[row] = 0;
  }
  problem.x[100] = kInfinity;  // wrong, but not missing
  CHECK(complete_rows(problem.data().x, {.threads = 3}) == expected);

  const std::array rows{2, 0};
  const std::array cols{1, 0};
  const Values values{kNan, 1};
  const SparseView x{SparseView::Format::coo, 3, 2, column(rows), column(cols), column(values)};
  CHECK(complete_rows(x) == std::vector<std::uint8_t>{1, 1, 0});
}

TEST_CASE("bad weights") {
  const auto weighted = [](const auto& w) { return fit({column(kA), column(kY), column(w)}); };
  for (const double bad : {-1.0, kNan, kInfinity}) {
    CAPTURE(bad);
    const auto error = CHECK_ERROR(BadValue, "row 1", weighted(with(kA, 1, bad)));
    CHECK(error.argument == BadValue::Argument::weights);
  }
  CHECK_ERROR(InvalidInput, "zero", weighted(Six{}));
  CHECK_ERROR(InvalidInput, "5 values", weighted(std::span(kA).first(5)));
}

TEST_CASE("bad shapes") {
  const DenseView five = column(kA.data(), 5);
  const DenseView none = column(kA.data(), 0);
  CHECK_ERROR(InvalidInput, "5 rows", fit({five, column(kY)}));
  CHECK_ERROR(InvalidInput, "no rows", fit({none, none}));
  CHECK_ERROR(InvalidInput, "no rows", fit(Data{}));
  CHECK_ERROR(InvalidInput, "no columns", fit({row_major(kA.data(), 6, 0), column(kY)}));
  CHECK_ERROR(InvalidInput, "negative", fit({row_major(kA.data(), 6, -1), column(kY)}));
  CHECK_ERROR(InvalidInput, "null", fit({column<double>(nullptr, 6), column(kY)}));
  CHECK_ERROR(InvalidInput, "null", fit({column(kA), column<double>(nullptr, 6)}));
  CHECK_ERROR(InvalidInput, "same rows", MatrixView(std::vector{column(kA), five}));
  CHECK_ERROR(InvalidInput, "2 coefficients", predict(column(kA), solve(y_on(kA, kB))));
  CHECK_ERROR(InvalidInput, "one for each", sums_of_squares(column(kY), five));
}

TEST_CASE("a level code out of range") {
  const std::array<std::int32_t, 4> codes{0, 2, 3, -1};
  CHECK_ERROR(InvalidInput, "3 at row 2", indicators(codes.data(), 4, 3));
  CHECK_ERROR(InvalidInput, "between 0 and 2", indicators(codes.data(), 3, 2, 1));
  CHECK_ERROR(InvalidInput, "-1 at row 3", indicators(codes.data(), 4, 3, 1));
  CHECK(indicators(codes.data(), 4, 5, -1).cols == 5);
  CHECK_ERROR(InvalidInput, "null", MatrixView(indicators(nullptr, 4, 3)));
}

TEST_CASE("bad options") {
  const Data data = y_on(kA, kB);
  CHECK_ERROR(InvalidInput, "alpha", fit(data, {.penalty = Penalty::ridge(-1)}));
  CHECK_ERROR(InvalidInput, "alpha", fit(data, {.penalty = Penalty::lasso(kNan)}));
  CHECK_ERROR(InvalidInput, "no kind", fit(data, {.penalty = {.alpha = 1}}));
  CHECK_ERROR(InvalidInput, "no kind", fit(Moments::from_data(data), {.penalty = {.alpha = 1}}));
  CHECK_ERROR(InvalidInput, "l1_ratio", fit(data, {.penalty = Penalty::elastic_net(1, 2)}));
  CHECK_ERROR(InvalidInput, "one column", fit(data, {.solver = Solver::summation}));
  CHECK_ERROR(InvalidInput, "max_iter", fit(data, {.descent = {.max_iter = 0}}));
  CHECK_ERROR(InvalidInput, "threads", fit(data, {}, {.threads = -1}));
  CHECK_ERROR(InvalidInput, "lasso",
              fit(data, {.penalty = Penalty::lasso(1), .solver = Solver::cholesky}));
}

TEST_CASE("a vertical line has no slope") {
  const Six constant = rescaled(kA, 0, 3);
  CHECK_ERROR(InvalidInput, "undefined", fit_line(column(constant), column(kY)));
}

TEST_CASE("values that cannot be squared") {
  CHECK_ERROR(BadValue, "too large", fit(y_on(rescaled(kA, 1e200))));
  CHECK_ERROR(BadValue, "too small", fit(y_on(rescaled(kA, 1e-200))));
}

TEST_CASE("a problem beyond memory is refused") {
  constexpr Index kHuge = 5'000'000;
  const Data data{strided(kA.data(), kHuge, kHuge, 0, 0), strided(kY.data(), kHuge, 1, 0, 0)};
  CHECK_ERROR(TooLarge, "GB", Moments::from_data(data));
}

TEST_CASE("a malformed sparse matrix") {
  using Indices = std::vector<int>;
  const Values values{1, 2};
  const auto fit_csc = [&](const Indices& starts, const Indices& rows) {
    const SparseView x{SparseView::Format::csc, 6, 1, column(starts), column(rows), column(values)};
    return fit({x, column(kY)});
  };
  CHECK_ERROR(InvalidInput, "malformed", fit_csc({0, 2}, {0, 6}));
  CHECK_ERROR(InvalidInput, "malformed", fit_csc({0, 2}, {-1, 3}));
  CHECK_ERROR(InvalidInput, "malformed", fit_csc({0, 3}, {0, 1}));
  CHECK_ERROR(InvalidInput, "malformed", fit_csc({0}, {0, 1}));
}

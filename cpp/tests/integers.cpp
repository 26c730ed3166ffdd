// 64-bit integers lose nothing to conversion.
#include <limits>

#include "problems.hpp"

using namespace gramfit;
using namespace testing;

namespace {

constexpr Index kRows = 37;

/// When messages were sent and received, side by side, and the lag between.
template <class T>
struct Clocks {
  explicit Clocks(T origin) {
    for (T i = 0; i < T{kRows}; ++i) {
      const T sent = origin + i * i * i * 1'000'003;
      const T wait = i * 7919 % 2000;
      cells.insert(cells.end(), {sent, sent + wait});
      lag.push_back(static_cast<double>(wait));
    }
  }

  [[nodiscard]] DenseView x() const { return row_major(cells.data(), kRows, 2); }

  std::vector<T> cells;
  Values lag;
};

template <class T>
void check_lag(T origin) {
  CAPTURE(origin);
  const Clocks<T> clocks(origin);
  const Solution model = fit({clocks.x(), column(clocks.lag)}).targets[0];
  CHECK_NEAR(model.coef, {-1, 1}, 1e-13);
  CHECK_NEAR(predict(clocks.x(), model), clocks.lag, 1e-8);
}

template <class T>
void check_line(T origin) {
  CAPTURE(origin);
  std::vector<T> x;
  std::vector<T> y;
  for (T i = 0; i < T{kRows}; ++i) {
    x.push_back(origin + i);
    y.push_back(origin + 3 * i);
  }
  for (const Solver solver : {Solver::summation, Solver::conjugate_gradient}) {
    CAPTURE(solver);
    const Solution line = fit({column(x), column(y)}, {.solver = solver}).targets[0];
    CHECK_NEAR(line.coef, {3});
    Values errors(kRows);
    residuals(column(x), column(y),
              Predictor(line.coef, {&line.intercept, 1}, {&line.correction, 1}), errors);
    for (Index row = 0; row < kRows; ++row) {
      CAPTURE(row);
      CHECK_LT(std::abs(errors[row]), 1e-10);
    }
  }
}

}  // namespace

TEST_CASE("a lag is found between two clocks") {
  check_lag<std::int64_t>(1'700'000'000'000'000'077);
  check_lag(std::numeric_limits<std::int64_t>::min());
  check_lag(std::numeric_limits<std::uint64_t>::max() - 100'000'000'000);
}

TEST_CASE("a line runs through the extreme integers") {
  check_line(std::numeric_limits<std::int64_t>::min());
  check_line(std::numeric_limits<std::int64_t>::max() - 3 * (kRows - 1));
  check_line(std::numeric_limits<std::uint64_t>::max() - 3 * (kRows - 1));
}

TEST_CASE("a gap among integers reads as nan") {
  Clocks<std::int64_t> clocks(1'700'000'000'000'000'077);
  std::vector<std::uint8_t> marks(2 * kRows);
  marks[11] = 1;
  clocks.cells[11] = 0;
  DenseView x = clocks.x();
  x.gaps = {marks.data(), 2, 1};
  CHECK_ERROR(BadValue, "NaN at row 5, column 1", fit({x, column(clocks.lag)}));
  const std::vector<std::uint8_t> complete = complete_rows(x);
  CHECK_NEAR(fit({x, column(clocks.lag), column(complete), true}).targets[0].coef, {-1, 1}, 1e-13);
}

// Every kind of view gives the same fit. Buffers are exactly as long as their views, so that a
// sanitizer sees any read beyond them.
#include "problems.hpp"

using namespace gramfit;
using namespace testing;

namespace {

/// Small enough for extended precision, large enough for double, and wider than tall.
std::array<Problem, 3> shapes() { return {Problem(37, 5), Problem(2003, 11), Problem(21, 131)}; }

void check_same_fit(const Problem& problem, const MatrixView& x) {
  const Options options{.penalty = Penalty::ridge(100)};
  const Solution expected = solve(problem.data(), options);
  CHECK_NEAR(solve({x, column(problem.y)}, options).coef, expected.coef, 1e-11);

  Values fitted = problem.residuals(problem.coef, 1);
  for (Index i = 0; i < problem.rows; ++i) fitted[i] = problem.y[i] - fitted[i];
  CHECK(predict(x, {.coef = problem.coef, .intercept = 1}) == fitted);
}

template <class T>
void check_layout(const Problem& problem, Index row_stride, Index col_stride) {
  INFO("strides ", row_stride, " and ", col_stride, ", elements of ", sizeof(T), " bytes");
  const Index down = (problem.rows - 1) * row_stride;
  const Index across = (problem.cols - 1) * col_stride;
  std::vector<T> cells(std::abs(down) + std::abs(across) + 1);
  T* first = cells.data() - std::min<Index>(down, 0) - std::min<Index>(across, 0);
  for (Index i = 0; i < problem.rows; ++i) {
    for (Index j = 0; j < problem.cols; ++j) {
      first[i * row_stride + j * col_stride] = static_cast<T>(problem.x[i * problem.cols + j]);
    }
  }
  check_same_fit(problem, strided(first, problem.rows, problem.cols, row_stride, col_stride));
}

template <class T>
void check_layouts() {
  for (const Problem& problem : shapes()) {
    CAPTURE(problem);
    check_layout<T>(problem, problem.cols, 1);
    check_layout<T>(problem, 1, problem.rows);
    check_layout<T>(problem, 2 * problem.cols + 3, 2);
    check_layout<T>(problem, -problem.cols, -1);
  }
}

template <class Position>
void check_sparse(const Problem& problem, SparseView::Format format) {
  CAPTURE(format);
  const bool by_column = format == SparseView::Format::csc;
  const bool compressed = format != SparseView::Format::coo;
  std::vector<Position> outer(compressed ? 1 : 0);
  std::vector<Position> inner;
  Values values;
  for (Index line = 0; line < (by_column ? problem.cols : problem.rows); ++line) {
    // Backwards and in halves, since entries may come in any order and duplicates add up.
    for (Index at = (by_column ? problem.rows : problem.cols) - 1; at >= 0; --at) {
      const double cell =
          problem.x[by_column ? at * problem.cols + line : line * problem.cols + at];
      if (cell == 0) continue;
      values.insert(values.end(), 2, cell / 2);
      inner.insert(inner.end(), 2, static_cast<Position>(at));
      if (!compressed) outer.insert(outer.end(), 2, static_cast<Position>(line));
    }
    if (compressed) outer.push_back(static_cast<Position>(values.size()));
  }
  check_same_fit(problem, SparseView{format, problem.rows, problem.cols, column(outer),
                                     column(inner), column(values)});
}

template <class T>
constexpr bool kMakesColumn = requires { column(std::declval<T>()); };
template <class T>
constexpr bool kMakesPieces = requires { in_pieces(std::declval<T>(), Element::f64); };

// A view of a temporary does not compile, unless the temporary is itself a view.
static_assert(kMakesColumn<Values&> && kMakesColumn<const Six&> && kMakesColumn<std::span<double>>);
static_assert(!kMakesColumn<Values> && !kMakesColumn<const Values> && !kMakesColumn<Six>);
static_assert(kMakesPieces<std::vector<Piece>&> && kMakesPieces<std::span<Piece>>);
static_assert(!kMakesPieces<std::vector<Piece>>);

}  // namespace

TEST_CASE("views of doubles") { check_layouts<double>(); }
TEST_CASE("views of floats") { check_layouts<float>(); }

TEST_CASE("views of integers") {
  check_layouts<std::int64_t>();
  check_layouts<std::int32_t>();
  check_layouts<std::uint8_t>();
}

TEST_CASE("views of mixed blocks") {
  for (const Problem& problem : shapes()) {
    CAPTURE(problem);
    const std::vector<float> floats(problem.x.begin(), problem.x.end());
    const std::vector<int> integers(problem.x.begin(), problem.x.end());
    const Index n = problem.rows;
    const Index p = problem.cols;
    check_same_fit(problem, MatrixView({strided(floats.data(), n, 1, p, 1),
                                        strided(&problem.x[1], n, p - 3, p, 1),
                                        strided(&integers[p - 2], n, 2, p, 1)}));
  }
}

TEST_CASE("views of columns in pieces") {
  for (const Problem& problem : shapes()) {
    CAPTURE(problem);
    const Index n = problem.rows;
    const Index p = problem.cols;
    Values head;
    Values tail;
    for (Index i = 0; i < n; ++i) (i < 9 ? head : tail).push_back(problem.x[i * p]);
    const std::array pieces{Piece{head.data(), 9}, Piece{tail.data(), n}};
    check_same_fit(problem, MatrixView({in_pieces(pieces, Element::f64),
                                        strided(&problem.x[1], n, p - 1, p, 1)}));
  }
}

TEST_CASE("views of sparse matrices") {
  using Format = SparseView::Format;
  for (Problem& problem : shapes()) {
    CAPTURE(problem);
    for (double& cell : problem.x) cell = cell < 90 ? 0 : cell;
    check_sparse<std::int32_t>(problem, Format::csr);
    check_sparse<std::int64_t>(problem, Format::csc);
    check_sparse<std::int32_t>(problem, Format::coo);
  }
}

TEST_CASE("indicators can leave out a reference level") {
  const std::array<std::int32_t, 6> codes{0, 0, 1, 1, 2, 2};
  const Solution model = solve({indicators(codes.data(), 6, 2, 1), column(kY)});
  CHECK_NEAR(model.coef, {1.5, 4.5});
  CHECK_NEAR(model.intercept, 2);
}

TEST_CASE("an interaction is the product of its indicators and its values") {
  constexpr Index kRows = 2003;
  const Problem source(kRows, 2);
  for (const std::int32_t levels : {3, 70}) {
    for (const std::int32_t first : {0, 1}) {
      INFO(levels, " levels from ", first);
      std::vector<std::int32_t> codes(kRows);
      Values values(kRows);
      Problem expanded(kRows, 1 + 2 * levels);
      std::ranges::fill(expanded.x, 0.0);
      for (Index i = 0; i < kRows; ++i) {
        codes[i] = static_cast<std::int32_t>(i % (levels + first));
        values[i] = source.x[2 * i] - 40;
        double* row = &expanded.x[i * expanded.cols];
        row[0] = source.x[2 * i + 1];
        if (codes[i] < first) continue;
        row[1 + codes[i] - first] = 1;
        row[1 + levels + codes[i] - first] = values[i];
      }
      const DenseView cells = indicators(codes.data(), kRows, levels, first);
      check_same_fit(expanded, MatrixView({strided(&source.x[1], kRows, 1, 2, 1), cells,
                                           interaction(cells, values.data())}));
    }
  }
}

TEST_CASE("whole weights repeat rows") {
  const Problem problem(3000, 7);
  std::vector<int> weights(problem.rows);
  Values x;
  Values y;
  for (Index i = 0; i < problem.rows; ++i) {
    weights[i] = static_cast<int>(i % 3);
    for (int copy = 0; copy < weights[i]; ++copy) {
      x.insert(x.end(), problem.x.begin() + i * 7, problem.x.begin() + (i + 1) * 7);
      y.push_back(problem.y[i]);
    }
  }
  Data weighted = problem.data();
  weighted.weights = column(weights);
  CHECK_NEAR(solve(weighted).coef, solve({row_major(x.data(), 3000, 7), column(y)}).coef, 1e-13);
}

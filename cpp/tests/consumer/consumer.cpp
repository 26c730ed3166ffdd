// Other libraries' matrices go in as they are.
#include <sys/resource.h>

#include <Eigen/Core>
#include <armadillo>
#include <gramfit/gramfit.hpp>

#include "../problems.hpp"

using namespace gramfit;
using namespace testing;

namespace {

double peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

void check_in_place(const Data& data, const Values& coef) {
  const Execution execution{.threads = 2};
  const Options lasso{Penalty::lasso(1)};
  const double before = peak_bytes();
  CHECK_NEAR(solve(data, {}, execution).coef, coef, 1e-12);
  CHECK_NEAR(solve(data, {.solver = Solver::gradient_descent}, execution).coef, coef, 1e-6);
  fit(data, lasso, execution);
  fit_path(data, lasso, {}, execution);
  cross_validate(data, lasso, {}, execution);
  const auto bytes = static_cast<double>(data.x.rows() * data.x.cols() * 8);
  CHECK_LT(peak_bytes() - before, bytes / 8);
}

template <class T>
constexpr bool kMakesColumn = requires { column(std::declval<T>()); };
static_assert(!kMakesColumn<Eigen::VectorXd> && !kMakesColumn<Eigen::Array3d>);

}  // namespace

TEST_CASE("Eigen's maps and blocks are columns, whatever their strides") {
  Eigen::MatrixXd rows(2, 6);
  rows << Eigen::RowVectorXd::Map(kB.data(), 6), Eigen::RowVectorXd::Map(kA.data(), 6);
  CHECK_NEAR(solve({column(rows.row(1)), column(Eigen::VectorXd::Map(kY.data(), 6))}).coef,
             {kSlope});
}

// Every matrix stays alive, so that a copy would raise the peak.
TEST_CASE("matrices are not copied") {
  const Index n = 400'000;
  const Index p = 25;
  const Problem problem(n, p);
  check_in_place(problem.data(), problem.coef);

  const Eigen::MatrixXd x = Eigen::MatrixXd::Map(problem.x.data(), p, n).transpose();
  const Eigen::VectorXd y = Eigen::VectorXd::Map(problem.y.data(), n);
  check_in_place({col_major(x.data(), x.rows(), x.cols()), column(y)}, problem.coef);

  const auto top = x.topRows(n / 2);
  check_in_place({strided(top.data(), top.rows(), top.cols(), top.rowStride(), top.colStride()),
                  column(y.data(), top.rows())},
                 problem.coef);

  const arma::mat a(x.data(), n, p);
  const arma::vec b(y.data(), n);
  check_in_place({col_major(a.memptr(), a.n_rows, a.n_cols), column(b.memptr(), b.n_elem)},
                 problem.coef);
}

TEST_CASE("an Armadillo sparse matrix") {
  const arma::sp_mat x(arma::mat(kA.data(), 6, 1));
  const auto indices = [](const arma::uword* data, arma::uword count) {
    return column(reinterpret_cast<const Index*>(data), static_cast<Index>(count));
  };
  const SparseView view{SparseView::Format::csc,
                        6,
                        1,
                        indices(x.col_ptrs, x.n_cols + 1),
                        indices(x.row_indices, x.n_nonzero),
                        column(x.values, x.n_nonzero)};
  CHECK_NEAR(solve({view, column(kY)}).coef, {kSlope});
}

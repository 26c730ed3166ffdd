// A least-squares fit beside Eigen's normal equations. Eigen has the lighter job: it fits no
// intercept, centres nothing and checks nothing. docs/cpp.md gives the command that builds this.
// Run as: eigen [ROWS COLUMNS]
#include <Eigen/Cholesky>
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <gramfit/gramfit.hpp>
#include <string>

namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class Call>
double median_milliseconds(const Call& call) {
  std::array<double, 11> times{};
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    call();
    const auto took = std::chrono::steady_clock::now() - start;
    time = std::chrono::duration<double, std::milli>(took).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

template <class Matrix>
VectorXd normal_equations(const Matrix& x, const VectorXd& y) {
  MatrixXd gram = MatrixXd::Zero(x.cols(), x.cols());
  gram.selfadjointView<Eigen::Lower>().rankUpdate(x.transpose());
  return Eigen::LLT<MatrixXd>(gram).solve(x.transpose() * y);
}

template <class Matrix>
void compare(const char* layout, const Matrix& x, const VectorXd& y) {
  const gramfit::Data data{
      gramfit::strided(x.data(), x.rows(), x.cols(), x.rowStride(), x.colStride()),
      gramfit::column(y)};
  VectorXd theirs;
  const double eigen = median_milliseconds([&] { theirs = normal_equations(x, y); });
  const double all = median_milliseconds([&] { gramfit::fit(data); });
  const double one = median_milliseconds([&] { gramfit::fit(data, {}, {.threads = 1}); });
  const auto ours = gramfit::fit(data, {.fit_intercept = false}).targets[0].coef;
  const double difference = (VectorXd::Map(ours.data(), x.cols()) - theirs).norm() / theirs.norm();
  std::printf("| %s | %.1f ms | %.1f ms, %.2f× | %.1f ms, %.2f× | %.0e |\n", layout, eigen, all,
              eigen / all, one, eigen / one, difference);
}

}  // namespace

int main(int argc, char** argv) {
  const Index rows = argc > 2 ? std::stol(argv[1]) : 1'000'000;
  const Index cols = argc > 2 ? std::stol(argv[2]) : 50;
  const MatrixXd x = MatrixXd::Random(rows, cols);
  const VectorXd y = x * VectorXd::Random(cols) + VectorXd::Random(rows);
  std::printf("%td × %td; gramfit on %s; Eigen on %s\n", rows, cols,
              gramfit::instruction_set().c_str(), Eigen::SimdInstructionSetsInUse());
  std::printf("| Layout | Eigen | gramfit, %d threads | gramfit, 1 thread | Difference |\n",
              gramfit::available_threads());
  std::printf("|---|---|---|---|---|\n");
  compare("column-major", x, y);
  compare("row-major", RowMajor(x), y);
}

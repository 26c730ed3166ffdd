#include "linalg/negative_part.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/cholesky.hpp"

namespace gramfit::detail {

std::vector<Array> negative_part(const Symmetric& matrix, ThreadPool& pool) {
  // A Cholesky factor costs far less than the eigenvectors, and shows that there are none.
  Cholesky cholesky(matrix.size);
  for (Index i = 0; i < matrix.size; ++i) std::copy_n(matrix.row(i).high, i + 1, cholesky.row(i));
  if (matrix.size == 0 || cholesky.factor(std::numeric_limits<double>::min(), pool)) return {};

  const auto size = static_cast<Eigen::Index>(matrix.size);
  Eigen::MatrixXd cells(size, size);
  for (Eigen::Index i = 0; i < size; ++i) {
    for (Eigen::Index j = 0; j < size; ++j) cells(i, j) = matrix(i, j).high;
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(cells);
  const Eigen::VectorXd& values = solver.eigenvalues();  // in rising order
  const double rounding = 1e-13 * values.cwiseAbs().maxCoeff();
  std::vector<Array> found;
  for (Eigen::Index k = 0; k < size && values[k] < -rounding; ++k) {
    Array& vector = found.emplace_back(size);
    for (Eigen::Index i = 0; i < size; ++i) {
      vector[i] = std::sqrt(-values[k]) * solver.eigenvectors()(i, k);
    }
  }
  return found;
}

}  // namespace gramfit::detail

#include "linalg/negative_part.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>

namespace gramfit::detail {

std::vector<Array> negative_part(const Symmetric& matrix) {
  const auto size = static_cast<Eigen::Index>(matrix.size);
  if (size == 0) return {};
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

#include "linalg/lanczos.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>

namespace gramfit::detail {

Array tridiagonal_eigenvalues(std::span<const double> diagonal, std::span<const double> below) {
  using Vector = Eigen::Map<const Eigen::VectorXd>;
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(Vector(diagonal.data(), std::ssize(diagonal)),
                                Vector(below.data(), std::ssize(below)), Eigen::EigenvaluesOnly);
  return {solver.eigenvalues().begin(), solver.eigenvalues().end()};
}

double largest_eigenvalue(Index size, const std::function<Array(const Array&)>& multiply) {
  constexpr Index kMaxIterations = 200;
  using Vector = Eigen::Map<Eigen::VectorXd>;
  Array cells(size);
  for (Index i = 0; i < size; ++i) cells[i] = std::sin(static_cast<double>(i + 1));
  Vector basis(cells.data(), size);
  basis.normalize();
  Eigen::VectorXd previous = Eigen::VectorXd::Zero(size);
  Eigen::VectorXd diagonal(kMaxIterations);
  Eigen::VectorXd subdiagonal(kMaxIterations);
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  double largest = 0;
  for (Index k = 0; k < kMaxIterations; ++k) {
    Array product = multiply(cells);
    Vector residual(product.data(), size);
    diagonal[k] = residual.dot(basis);
    residual -= diagonal[k] * basis + previous;
    subdiagonal[k] = residual.stableNorm();
    const double scale = diagonal.head(k + 1).maxCoeff();
    if (!(scale > 0)) break;
    solver.computeFromTridiagonal(diagonal.head(k + 1) / scale, subdiagonal.head(k) / scale,
                                  Eigen::EigenvaluesOnly);
    const double before = std::exchange(largest, scale * solver.eigenvalues()[k]);
    if (largest - before < 1e-12 * largest || subdiagonal[k] < 1e-12 * largest) break;
    previous = subdiagonal[k] * basis;
    basis = residual / subdiagonal[k];
  }
  return largest;
}

}  // namespace gramfit::detail

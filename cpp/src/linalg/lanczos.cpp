#include "linalg/lanczos.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>

namespace gramfit::detail {

double largest_eigenvalue(Index size, const std::function<Array(const Array&)>& multiply) {
  constexpr Index kMostSteps = 200;
  using Vector = Eigen::Map<Eigen::VectorXd>;
  Array cells(size);
  for (Index i = 0; i < size; ++i) cells[i] = std::sin(static_cast<double>(i + 1));
  Vector basis(cells.data(), size);
  basis.normalize();
  Eigen::VectorXd earlier = Eigen::VectorXd::Zero(size);
  Eigen::VectorXd diagonal(kMostSteps);
  Eigen::VectorXd beside(kMostSteps);
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  double largest = 0;
  for (Index k = 0; k < kMostSteps; ++k) {
    Array product = multiply(cells);
    Vector rest(product.data(), size);
    diagonal[k] = rest.dot(basis);
    rest -= diagonal[k] * basis + earlier;
    beside[k] = rest.stableNorm();
    const double scale = diagonal.head(k + 1).maxCoeff();
    if (!(scale > 0)) break;
    solver.computeFromTridiagonal(diagonal.head(k + 1) / scale, beside.head(k) / scale,
                                  Eigen::EigenvaluesOnly);
    const double before = std::exchange(largest, scale * solver.eigenvalues()[k]);
    if (largest - before < 1e-12 * largest || beside[k] < 1e-12 * largest) break;
    earlier = beside[k] * basis;
    basis = rest / beside[k];
  }
  return largest;
}

}  // namespace gramfit::detail

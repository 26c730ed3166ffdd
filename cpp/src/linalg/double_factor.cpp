#include <algorithm>
#include <cmath>

#include "linalg/cholesky.hpp"
#include "linalg/factor.hpp"

namespace gramfit::detail {
namespace {

class DoubleFactor final : public Factor {
 public:
  explicit DoubleFactor(const System& system)
      : products_(system.products),
        ridge_(system.ridge),
        scale_(products_.size),
        cholesky_(products_.size) {
    for (Index i = 0; i < products_.size; ++i) {
      if (!system.constant[i]) {
        scale_[i] = 1 / std::sqrt(products_(i, i).high + ridge_[i]);
        ++rank_;
      }
      const double* cells = products_.row(i).high;
      double* row = cholesky_.row(i);
      for (Index j = 0; j < i; ++j) row[j] = cells[j] * scale_[i] * scale_[j];
      row[i] = 1;
    }
  }

  bool factor(double least_eigenvalue, ThreadPool& pool) {
    return cholesky_.factor(least_eigenvalue, pool) &&
           cholesky_.least_eigenvalue() > least_eigenvalue;
  }

  /// One round of refinement, against the unrounded products, leaves over 20 correct digits.
  [[nodiscard]] ExtendedVector solve(const ExtendedVector& right) const override {
    ExtendedVector solution = solve_roughly(right);
    ExtendedVector residual = right;
    residual.add(-1.0, products_ * solution);
    for (Index i = 0; i < products_.size; ++i) {
      if (ridge_[i] != 0) residual.set(i, residual[i] - solution[i] * ridge_[i]);
    }
    solution.add(1.0, solve_roughly(residual));
    return solution;
  }

  [[nodiscard]] Remainder remainder(Index column) const override {
    Remainder result{ExtendedVector(column + 1), 1, true};
    Array& x = result.combination.high;
    x[column] = 1;
    for (Index i = column; i >= 0; --i) {
      const double unknown = x[i] / cholesky_.row(i)[i];
      kernels().add_scaled(x.data(), -unknown, cholesky_.row(i), i);
      x[i] = unknown * scale_[i];
    }
    return result;
  }

 private:
  [[nodiscard]] ExtendedVector solve_roughly(const ExtendedVector& right) const {
    ExtendedVector x(right.size());
    std::ranges::transform(right.high, scale_, x.high.begin(), std::multiplies{});
    cholesky_.solve(x.high.data());
    std::ranges::transform(x.high, scale_, x.high.begin(), std::multiplies{});
    return x;
  }

  const Symmetric& products_;
  std::vector<double> ridge_;
  std::vector<double> scale_;
  Cholesky cholesky_;
};

}  // namespace

std::unique_ptr<Factor> Factor::in_double(const System& system, ThreadPool& pool,
                                          double least_eigenvalue) {
  auto factor = std::make_unique<DoubleFactor>(system);
  if (!factor->factor(least_eigenvalue, pool)) return nullptr;
  return factor;
}

}  // namespace gramfit::detail

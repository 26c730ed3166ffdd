#include <algorithm>
#include <cmath>

#include "linalg/cholesky.hpp"
#include "linalg/factor.hpp"

namespace gramfit::detail {
namespace {

/// Products rounded to double give a solution with a relative error near epsilon over the scaled
/// system's least eigenvalue.
constexpr double kLeastEigenvalue = 1e-3;

class DoubleFactor final : public Factor {
 public:
  explicit DoubleFactor(const System& system)
      : products_(system.products),
        ridge_(system.ridge),
        scale_(products_.size),
        triangle_(products_.size) {
    for (Index i = 0; i < products_.size; ++i) {
      if (!system.constant[i]) {
        scale_[i] = 1 / std::sqrt(products_(i, i).high + ridge_[i]);
        ++rank_;
      }
      const double* cells = products_.row(i).high;
      double* row = triangle_.row(i);
      for (Index j = 0; j < i; ++j) row[j] = cells[j] * scale_[i] * scale_[j];
      row[i] = 1;
    }
  }

  bool factor(ThreadPool& pool) {
    return triangle_.factor(kLeastEigenvalue, pool) &&
           triangle_.least_eigenvalue() > kLeastEigenvalue;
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
      const double unknown = x[i] / triangle_.row(i)[i];
      kernels().add_scaled(x.data(), -unknown, triangle_.row(i), i);
      x[i] = unknown * scale_[i];
    }
    return result;
  }

 private:
  [[nodiscard]] ExtendedVector solve_roughly(const ExtendedVector& right) const {
    ExtendedVector x(right.size());
    std::ranges::transform(right.high, scale_, x.high.begin(), std::multiplies{});
    triangle_.solve(x.high.data());
    std::ranges::transform(x.high, scale_, x.high.begin(), std::multiplies{});
    return x;
  }

  const Symmetric& products_;
  std::vector<double> ridge_;
  std::vector<double> scale_;
  Cholesky triangle_;
};

}  // namespace

std::unique_ptr<Factor> Factor::in_double(const System& system, ThreadPool& pool) {
  auto factor = std::make_unique<DoubleFactor>(system);
  if (!factor->factor(pool)) return nullptr;
  return factor;
}

}  // namespace gramfit::detail

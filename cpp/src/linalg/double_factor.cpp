#include "linalg/double_factor.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/random.hpp"

namespace gramfit::detail {
namespace {

constexpr int kMostRefinements = 12;

/// Makes a vector orthogonal to some orthonormal ones, and of unit length. Gives its length
/// between.
double orthonormalise(Array& vector, std::span<const Array> units) {
  for (int round = 0; round < 2; ++round) {
    for (const Array& unit : units) add_scaled(vector, -dot(unit, vector), unit);
  }
  const double length = std::sqrt(dot(vector, vector));
  for (double& each : vector) each = length > 0 ? each / length : 0;
  return length;
}

}  // namespace

DoubleFactor::DoubleFactor(const System& system)
    : Factor(system), products_(system.products), ridge_(system.ridge), cholesky_(size()) {
  rank_ = size();
  for (Index i = 0; i < size(); ++i) {
    const Index j = columns_[i];
    scale_[i] = 1 / std::sqrt(products_(j, j).high + ridge_[j]);
    if (ridge_[j] > 0 || system.rounding.empty()) continue;
    least_regular_ = std::max(least_regular_, std::pow(8 * system.rounding[j] * scale_[i], 2));
  }
  least_regular_ = std::min(least_regular_, kLeastEigenvalue);
}

void DoubleFactor::load(ThreadPool& pool) {
  pool.split(size(), ceil_div(400'000, size() + 1), [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const double* cells = products_.row(columns_[i]).high;
      double* row = cholesky_.row(i);
      const double scale = scale_[i];
      if (columns_[i] == i) {  // which is vectorised
        for (Index j = 0; j < i; ++j) row[j] = cells[j] * scale * scale_[j];
      } else {
        for (Index j = 0; j < i; ++j) row[j] = cells[columns_[j]] * scale * scale_[j];
      }
      row[i] = 1;
    }
  });
}

bool DoubleFactor::factor(double least_eigenvalue, ThreadPool& pool) {
  load(pool);
  if (!cholesky_.factor(least_eigenvalue, pool)) return false;
  least_eigenvalue_ = size() > 0 ? cholesky_.least_eigenvalue() : 1;
  return least_eigenvalue_ > least_eigenvalue;
}

bool DoubleFactor::factor_semidefinite(ThreadPool& pool) {
  constexpr double kLeastPivot = 1e-14;
  load(pool);
  if (!cholesky_.factor(-kLeastToRefine, pool, kLeastPivot)) return false;
  least_eigenvalue_ = size() > 0 ? cholesky_.least_eigenvalue() : 1;
  for (Index i = 0; i < size(); ++i)
    least_eigenvalue_ = std::min(least_eigenvalue_, std::pow(cholesky_.row(i)[i], 2));
  return least_eigenvalue_ > 0;
}

std::vector<Index> DoubleFactor::small_pivots(double limit) const {
  std::vector<Index> found;
  for (Index i = 0; i < size(); ++i) {
    if (std::pow(cholesky_.row(i)[i], 2) < limit) found.push_back(columns_[i]);
  }
  return found;
}

std::optional<std::vector<Array>> DoubleFactor::weak_directions(
    double floor, Index most, std::span<const Array> known) const {
  if (least_eigenvalue_ > 4 * floor) return std::vector<Array>();
  // Each small pivot has an eigenvalue below it.
  if (std::ssize(small_pivots(floor)) > most + std::ssize(known)) return std::nullopt;

  std::vector<Array> units;
  for (const Array& combination : known) {
    Array unit(size());
    for (Index i = 0; i < size(); ++i) unit[i] = combination[columns_[i]] / scale_[i];
    orthonormalise(unit, units);
    units.push_back(std::move(unit));
  }
  std::vector<Array> found;
  while (std::ssize(units) < size()) {
    // Inverse iteration, in the space that is left.
    Array unit = random_vector(size(), std::ssize(units));
    orthonormalise(unit, units);
    double growth = 0;
    for (int step = 0; step < 3; ++step) {
      cholesky_.solve(unit.data());
      growth = orthonormalise(unit, units);
    }
    if (growth * floor <= 1) break;
    if (!std::isfinite(growth) || std::ssize(found) >= most) return std::nullopt;
    Array& direction = found.emplace_back(products_.size);
    for (Index i = 0; i < size(); ++i) {  // a column that takes no part need not be read
      direction[columns_[i]] = std::abs(unit[i]) > kLeastToRefine ? unit[i] * scale_[i] : 0;
    }
    units.push_back(std::move(unit));
  }
  return found;
}

double DoubleFactor::scaled_length(const Array& vector) const {
  double squares = 0;
  for (Index i = 0; i < size(); ++i) squares += std::pow(vector[columns_[i]] / scale_[i], 2);
  return std::sqrt(squares);
}

ExtendedVector DoubleFactor::solve(const ExtendedVector& right) const {
  return solve(right, [this](const ExtendedVector& x) { return products_ * x; });
}

/// Each round gains as many digits as the first solve had. A well-conditioned system has over 20
/// after one.
ExtendedVector DoubleFactor::solve(const ExtendedVector& right, const Multiply& multiply) const {
  ExtendedVector solution = solve_roughly(right);
  double last = 1;
  for (int round = 0; round < kMostRefinements; ++round) {
    ExtendedVector residual = right;
    residual.add(-1.0, multiply(solution));
    for (Index i = 0; i < products_.size; ++i) {
      if (ridge_[i] != 0) residual.set(i, residual[i] - solution[i] * ridge_[i]);
    }
    const ExtendedVector step = solve_roughly(residual);
    solution.add(1.0, step);
    if (least_eigenvalue_ > kLeastEigenvalue) break;
    const double change = scaled_length(step.high) / scaled_length(solution.high);
    const bool gains = change * change > 1e-22 * last && change < last / 2;  // false for NaN
    if (!gains) break;
    last = change;
  }
  return solution;
}

ExtendedVector DoubleFactor::solve_roughly(const ExtendedVector& right) const {
  ExtendedVector x(right.size());
  Array& scaled = x.low;
  for (Index i = 0; i < size(); ++i) scaled[i] = right.high[columns_[i]] * scale_[i];
  cholesky_.solve(scaled.data());
  for (Index i = 0; i < size(); ++i) x.high[columns_[i]] = std::exchange(scaled[i], 0) * scale_[i];
  return x;
}

Remainder DoubleFactor::remainder(Index column) const {
  const Index last = position(column);
  Remainder result{ExtendedVector(column + 1), 1, true};
  Array x(last + 1);
  x[last] = 1;
  for (Index i = last; i >= 0; --i) {
    const double unknown = x[i] / cholesky_.row(i)[i];
    kernels().add_scaled(x.data(), -unknown, cholesky_.row(i), i);
    result.combination.high[columns_[i]] = unknown * scale_[i];
  }
  return result;
}

double DoubleFactor::deviation(Index column) const {
  Array x(size());
  x[position(column)] = scale_[position(column)];
  cholesky_.solve_lower(x.data());
  return std::sqrt(dot(x, x));
}

std::unique_ptr<Factor> Factor::in_double(const System& system, ThreadPool& pool,
                                          double least_eigenvalue) {
  auto factor = std::make_unique<DoubleFactor>(system);
  if (!factor->factor(least_eigenvalue, pool)) return nullptr;
  return factor;
}

std::unique_ptr<Factor> Factor::of(const System& system, ThreadPool& pool,
                                   std::optional<Index> solves) {
  // Several rounds of refinement for each must cost less than a factor in double-double.
  auto factor = std::make_unique<DoubleFactor>(system);
  const bool refines = solves && 40 * *solves < factor->size();
  if (factor->factor(refines ? factor->least_regular() : kLeastEigenvalue, pool)) return factor;
  factor.reset();
  return extended(system, pool);
}

}  // namespace gramfit::detail

#include "data/rounding.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace gramfit::detail {
namespace {

/// Calls `visit(cell, weight)` on a column's rows of positive weight, for as long as it returns
/// true.
template <class Visit>
bool each_observation(const Matrix& matrix, Index column, const Dataset& data, Range rows,
                      const Visit& visit) {
  constexpr Index kHeight = 256;
  std::array<double, kHeight> cells{};
  std::array<double, kHeight> weights{};
  for (Index first = rows.begin; first < rows.end; first += kHeight) {
    const Range part{first, std::min(first + kHeight, rows.end)};
    matrix.read_columns(part, {column, column + 1}, nullptr, cells.data(), 0);
    data.read_weights(part, weights.data());
    for (Index i = 0; i < part.size(); ++i) {
      if (weights[i] != 0 && !visit(cells[i], weights[i])) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<double> epsilon_of(const Matrix& matrix, const double* means, const Dataset& data,
                               Range rows) {
  const auto is_integer = [](double cell, double /*weight*/) {
    return !is_coarse(cell) && cell == std::trunc(cell);
  };
  std::vector<double> each = matrix.epsilon();
  for (Index j = 0; j < matrix.cols(); ++j) {
    if (each[j] == std::numeric_limits<double>::epsilon() && std::abs(means[j]) >= kLarge &&
        each_observation(matrix, j, data, rows, is_integer)) {
      each[j] = kExact;
    }
  }
  return each;
}

double fraction_without_sentinel(const Dataset& data, Index column, Range rows) {
  double largest = 0;
  double at_largest = 0;
  double rest = 0;
  each_observation(data.x(), column, data, rows, [&](double cell, double weight) {
    if (std::abs(cell) > largest) rest += std::exchange(at_largest, 0);
    largest = std::max(largest, std::abs(cell));
    (std::abs(cell) == largest ? at_largest : rest) += weight * cell * cell;
    return true;
  });
  return rest > 0 && rest < 1e-6 * at_largest ? std::sqrt(rest / at_largest) : 1;
}

}  // namespace gramfit::detail

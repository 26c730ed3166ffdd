#include "data/rounding.hpp"

#include <array>
#include <cmath>
#include <limits>

namespace gramfit::detail {
namespace {

bool holds_integers(const Matrix& matrix, Index column, const Dataset& data, Range rows) {
  constexpr Index kHeight = 256;
  std::array<double, kHeight> cells{};
  std::array<double, kHeight> weights{};
  for (Index first = rows.begin; first < rows.end; first += kHeight) {
    const Range part{first, std::min(first + kHeight, rows.end)};
    matrix.read_columns(part, {column, column + 1}, nullptr, cells.data(), 0);
    data.read_weights(part, weights.data());
    for (Index i = 0; i < part.size(); ++i) {
      if (weights[i] == 0) continue;
      if (is_coarse(cells[i]) || cells[i] != std::trunc(cells[i])) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<double> epsilon_of(const Matrix& matrix, const double* means, const Dataset& data,
                               Range rows) {
  std::vector<double> each = matrix.epsilon();
  for (Index j = 0; j < matrix.cols(); ++j) {
    if (each[j] == std::numeric_limits<double>::epsilon() && std::abs(means[j]) >= kLarge &&
        holds_integers(matrix, j, data, rows)) {
      each[j] = kExact;
    }
  }
  return each;
}

}  // namespace gramfit::detail

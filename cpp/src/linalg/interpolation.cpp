#include "linalg/interpolation.hpp"

#include <cmath>

namespace gramfit::detail {

// Gaussian elimination with complete pivoting, which keeps the factors near one or below.
std::optional<Interpolation> interpolate(VectorBuffer rows, Index length, double tolerance,
                                         Index most) {
  Interpolation result{{}, VectorBuffer(rows.count(), most)};
  for (Index count = 0;; ++count) {
    double largest = -1;
    Index node = 0;
    Index column = 0;
    for (Index i = 0; i < rows.count(); ++i) {
      for (Index j = 0; j < length; ++j) {
        if (std::abs(rows[i][j]) <= largest) continue;
        largest = std::abs(rows[i][j]);
        node = i;
        column = j;
      }
    }
    if (count > 0 && largest <= tolerance) return result;
    if (count == most || !(largest > 0)) return std::nullopt;
    result.nodes.push_back(node);
    // What is left of the new node, in its cells and as a combination of the nodes.
    const Array rest(rows[node], rows[node] + length);
    Array combination(count + 1, 1);
    for (Index m = 0; m < count; ++m) combination[m] = -result.factors[node][m];
    for (Index i = 0; i < rows.count(); ++i) {
      const double factor = rows[i][column] / rest[column];
      kernels().add_scaled(rows[i], -factor, rest.data(), length);
      kernels().add_scaled(result.factors[i], factor, combination.data(), count + 1);
    }
  }
}

}  // namespace gramfit::detail

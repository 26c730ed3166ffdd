// The largest eigenvalue of a matrix that is known only by its products.
#pragma once

#include <functional>
#include <span>

#include "support/memory.hpp"

namespace gramfit::detail {

/// Ascending, of a symmetric matrix whose cells are of order one.
Array tridiagonal_eigenvalues(std::span<const double> diagonal, std::span<const double> below);

/// Of a positive semi-definite matrix, by the Lanczos iteration.
double largest_eigenvalue(Index size, const std::function<Array(const Array&)>& multiply);

}  // namespace gramfit::detail

// The largest eigenvalue of a matrix that is known only by its products.
#pragma once

#include <functional>

#include "support/memory.hpp"

namespace gramfit::detail {

/// Of a positive semi-definite matrix, by the Lanczos iteration.
double largest_eigenvalue(Index size, const std::function<Array(const Array&)>& multiply);

}  // namespace gramfit::detail

// What keeps a symmetric matrix from being positive semi-definite.
#pragma once

#include <vector>

#include "support/extended.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Each eigenvector whose eigenvalue is negative by more than rounding, times the root of that
/// eigenvalue's magnitude. Adding their outer products to the matrix makes those eigenvalues zero.
std::vector<Array> negative_part(const Symmetric& matrix, ThreadPool& pool);

}  // namespace gramfit::detail

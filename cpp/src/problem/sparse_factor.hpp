// The normal equations of sparse data, for a sparse factorisation.
#pragma once

#include <optional>

#include "linalg/sparse_cholesky.hpp"
#include "moments/profile.hpp"

namespace gramfit::detail {

/// Analyses the weighted cross-products of X and a last column, of ones or, without an intercept,
/// of zeros. Eliminating the ones centres X. Empty if X is dense, or the factor would be.
std::optional<SparseCholesky> analyse_normal_equations(const Dataset& data, const Profile& profile,
                                                       bool fit_intercept, ThreadPool& pool);

}  // namespace gramfit::detail

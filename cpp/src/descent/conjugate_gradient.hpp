// Least squares and ridge by preconditioned conjugate gradients, and the search for dependent
// columns where there is no factorisation to show them.
#pragma once

#include <span>

#include "descent/view.hpp"
#include "support/team.hpp"

namespace gramfit::detail {

/// Steps in the `collinear` columns share one scale, which makes the solution that of least norm.
Solution conjugate_gradient(const View& view, Index target, const Options& options,
                            std::span<const Index> collinear, Team& team);

/// The rank is only an upper bound, unless the view itself knows it.
Dependence find_dependence(const View& view, const Options& options, Team& team);

}  // namespace gramfit::detail

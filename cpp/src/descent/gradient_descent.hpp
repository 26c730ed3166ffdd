// Batch gradient descent, with a proximal step for a lasso penalty.
#pragma once

#include <span>

#include "descent/view.hpp"
#include "support/team.hpp"

namespace gramfit::detail {

/// The textbook rule, in the data's units. Throws `Divergence` once a step raises the cost.
Solution textbook_descent(const View& view, Index target, const Options& options, double rate,
                          Team& team);

/// On centred columns of unit length, with momentum and a step that it finds itself. `collinear` is
/// as for `conjugate_gradient`.
Solution accelerated_descent(const View& view, Index target, const Options& options,
                             std::span<const Index> collinear, Team& team);

}  // namespace gramfit::detail

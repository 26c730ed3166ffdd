// An interpolative decomposition: every row of a matrix as a combination of a few of its rows.
#pragma once

#include <optional>
#include <vector>

#include "support/vector_buffer.hpp"

namespace gramfit::detail {

struct Interpolation {
  std::vector<Index> nodes;
  /// For each row, its factor for each of the nodes.
  VectorBuffer factors;
};

/// Reproduces every cell to within `tolerance`. Empty if that takes more than `most` nodes.
std::optional<Interpolation> interpolate(VectorBuffer rows, Index length, double tolerance,
                                         Index most);

}  // namespace gramfit::detail

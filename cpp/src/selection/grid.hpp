// What paths and cross-validation share: the alphas, and the record of convergence.
#pragma once

#include <span>
#include <vector>

#include "gramfit/path.hpp"
#include "selection/alpha_range.hpp"
#include "solvers/coordinate_descent.hpp"

namespace gramfit::detail {

/// Throws `InvalidInput` unless the options and the grid make a search.
void check_search(const Options& options, const Grid& grid, Index features);

/// One list that serves these targets. Given alphas come sorted from the largest down, except for
/// ridge.
std::vector<double> alphas_of(const Grid& grid, const AlphaRange& range, Range targets,
                              const Options& options);

void merge_convergence(Convergence& worst, const Convergence& other);
Convergence convergence_of(std::span<const Point> points, const Descent& descent);

}  // namespace gramfit::detail

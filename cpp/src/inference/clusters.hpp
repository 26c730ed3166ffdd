// The parts of a fit that depend on a single cluster.
#pragma once

#include <span>
#include <vector>

#include "inference/regression.hpp"

namespace gramfit::detail {

/// A combination of the columns may be zero outside one cluster. The residuals there are orthogonal
/// to it, so its variance cannot be estimated. Returns a random such direction, in orthonormal
/// coordinates, for each cluster that has any. `leverages` holds each cluster's total leverage.
std::vector<ExtendedVector> single_cluster_directions(const Regression& model, const Dataset& data,
                                                      std::span<const Index> groups,
                                                      std::span<const double> leverages,
                                                      ThreadPool& pool);

/// The number of parameters, apart from a constant, in categories each of whose levels lies within
/// one cluster. A category is a block of indicators, or 0/1 columns that never overlap.
Index nested_parameters(const Regression& model, const Dataset& data, std::span<const Index> groups,
                        ThreadPool& pool);

}  // namespace gramfit::detail

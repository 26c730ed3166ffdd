// What a fit owes to single clusters.
#pragma once

#include <span>
#include <vector>

#include "inference/regression.hpp"

namespace gramfit::detail {

/// A "lone" combination of the columns is zero outside one cluster. The residuals are orthogonal to
/// it there, so they say nothing of its error. Gives the coordinates of a random such combination
/// for each cluster that has any, given the sum of each one's leverages.
std::vector<ExtendedVector> lone_combinations(const Regression& model, const Dataset& data,
                                              std::span<const Index> groups,
                                              std::span<const double> leverages, ThreadPool& pool);

/// The number of parameters, apart from a constant, in categories each of whose levels lies within
/// one cluster. A category is a block of indicators, or 0/1 columns that never overlap.
Index nested_parameters(const Regression& model, const Dataset& data, std::span<const Index> groups,
                        ThreadPool& pool);

}  // namespace gramfit::detail

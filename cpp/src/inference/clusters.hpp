// The parts of a fit that depend on a single cluster, or on few.
#pragma once

#include <span>
#include <vector>

#include "inference/dependence.hpp"
#include "inference/regression.hpp"
#include "inference/regression_rows.hpp"

namespace gramfit::detail {

/// A sixteenth of some rows, spread evenly over them, with their clusters. It often settles a
/// question that would otherwise take a pass over them all.
struct RowSample {
  RowSample(const RegressionRows& all, const Clusters& every);

  static constexpr Index kFraction = 16;
  static bool is_worthwhile(const RegressionRows& all) {
    return all.count > kFraction * std::max<Index>(2048, 16 * all.dimension);
  }

  RegressionRows rows;
  Clusters clusters;
};

/// A combination of the columns may be zero outside one cluster. The residuals there are orthogonal
/// to it, so its variance cannot be estimated. Returns a random such direction, in orthonormal
/// coordinates, for each cluster that has any. `leverages` holds each cluster's total leverage.
std::vector<Array> single_cluster_directions(const RegressionRows& rows, const Clusters& clusters,
                                             std::span<const double> leverages, ThreadPool& pool);

/// Marks which of some unit vectors, in coordinates, rest on fewer than `kEnoughUnits` effective
/// clusters, or rows if `clusters` is null. `has_heavy_row` is as in `Middle`.
std::vector<bool> fragile_directions(const RegressionRows& rows, const Clusters* clusters,
                                     const VectorBuffer& directions, bool has_heavy_row,
                                     ThreadPool& pool);

/// The number of parameters, apart from a constant, in categories each of whose levels lies within
/// one cluster of some way. A category is a block of indicators, or 0/1 columns that never overlap.
Index nested_parameters(const Regression& model, const Dataset& data,
                        std::span<const Clusters> ways, ThreadPool& pool);

}  // namespace gramfit::detail

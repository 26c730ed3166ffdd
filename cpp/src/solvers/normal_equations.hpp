// Least squares and ridge from the moments: the summation formulas and the normal equations.
#pragma once

#include <vector>

#include "gramfit/fit.hpp"
#include "problem/model_moments.hpp"

namespace gramfit::detail {

/// Below this fraction of the terms that it is the difference of, a residual sum of squares in
/// double keeps fewer than ten digits.
inline constexpr double kLeastResidualFraction = 1e-6;

struct Coefficients {
  std::vector<ExtendedVector> of_targets;
  Index rank = 0;
  std::vector<Index> collinear;
  std::vector<Array> dependences;
  /// Each target's residual sum of squares, if the solve gave them and no fit is nearly exact.
  std::vector<double> rss;
};

/// For one feature.
Coefficients solve_by_summation(const ModelMoments& sums);
Coefficients solve_normal_equations(const ModelMoments& sums, const Factor& factor,
                                    const Penalty& penalty, ThreadPool& pool);

Fit to_fit(const ModelMoments& sums, const Coefficients& coefficients, const Options& options);

}  // namespace gramfit::detail

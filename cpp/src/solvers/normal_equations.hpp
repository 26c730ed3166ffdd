// Least squares and ridge from the moments: the summation formulas and the normal equations.
#pragma once

#include <optional>
#include <vector>

#include "gramfit/fit.hpp"
#include "problem/model_moments.hpp"

namespace gramfit::detail {

struct Coefficients {
  std::vector<ExtendedVector> of_targets;
  Index rank = 0;
  std::vector<Index> collinear;
  std::vector<Array> dependences;
};

/// Empty if `sums` are in standard precision, and too ill-conditioned for it.
std::optional<Coefficients> solve_normal_equations(const ModelMoments& sums, Precision precision,
                                                   const Options& options, ThreadPool& pool);

Fit to_fit(const ModelMoments& sums, const Coefficients& coefficients, const Options& options);

}  // namespace gramfit::detail

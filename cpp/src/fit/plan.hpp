// The planner: choosing the route, the solver and the precision, from the options and the data's
// shape.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

enum class Job : std::uint8_t { fit, path, cross_validation, leave_one_out };

/// The data as the plans will read it: a sparse copy, if it has many indicators that stay.
Dataset arranged(const Data& data, const Options& options, Job job);

/// Whether a fit should take its moments from `moments_by_baselines`.
bool derives_baselines(const Dataset& data, const Options& options);

/// The plans to try in turn, from the cheapest to the most accurate.
std::vector<Plan> plans_for(const Dataset& data, const Options& options, Job job, ThreadPool& pool,
                            Index folds = 1);
/// For reading some rows into moments that will serve any fit.
std::vector<Plan> plans_for_moments(const Dataset& data, Range rows);
Solver solver_on(Route route, const Options& options, Job job);
/// Where the route is given, because the caller has only moments or chunks.
Plan plan_on(Route route, const Options& options, Job job = Job::fit);

/// Whether conjugate gradients must give the digits of a direct solve, because that is within
/// reach: cheap, or no dearer than the `steps` that they took for fewer digits.
bool iterates_to_rounding(const Dataset& data, const Options& options, Index steps = 0);

/// How many steps of conjugate gradients take as long as a direct solve, if that fits in memory.
std::optional<double> steps_of_direct_solve(const Dataset& data);

inline bool is_direct(Solver solver) {
  return solver == Solver::cholesky || solver == Solver::summation;
}

/// Whether a fit is a direct solve, or least squares by any solver. It then finds a rank, and its
/// moments are checked by factoring them. Any other counts its columns in use, and its own error.
inline bool is_linear_solve(Solver solver, const Penalty& penalty) {
  return is_direct(solver) || is_least_squares(penalty);
}

/// Of how many folds to keep the moments. They are to take little memory, or less than the data.
inline Index folds_to_keep(const Dataset& data, Index folds) {
  const Index each = data.features() * (data.features() + 2 * data.targets());
  return std::min(folds, std::max<Index>(std::max<Index>(data.x().cells(), 4'000'000) / each, 10));
}

/// In doubles: what cross-validation needs to hold the moments of its folds.
inline double fold_moments_memory(const Dataset& data, Index folds) {
  const auto features = static_cast<double>(data.features());
  return static_cast<double>(4 * folds_to_keep(data, folds) + 16) * features * features;
}

}  // namespace gramfit::detail

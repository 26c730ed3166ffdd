// Coordinate descent on a working set, for one alpha or a path of them.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "problem/problem.hpp"
#include "support/attempt.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// The solution at one alpha, by its coefficients that are not zero.
struct Point {
  [[nodiscard]] Array coef(Index features) const;

  std::vector<Index> columns;
  std::vector<double> values;
  Extended intercept;
  Index iterations = 0;
  double accuracy = 0;
};

/// The alphas replace the penalty's own, and must not rise. To `interleave` them lets solvers
/// run side by side, for more work in all: it suits a path that has the threads to itself.
Attempt<std::vector<Point>> descend_path(const CoordinateProblem& problem, Index target,
                                         const Options& options, std::span<const double> alphas,
                                         ThreadPool& pool, bool interleave = false);

/// Gives up if the working set would exceed `max_columns`.
Attempt<Solution> coordinate_descent(const CoordinateProblem& problem, Index target,
                                     const Options& options, Index max_columns, ThreadPool& pool);

inline Index columns_in_use(const Solution& model) {
  return std::ssize(model.coef) - std::ranges::count(model.coef, 0.0);
}

}  // namespace gramfit::detail

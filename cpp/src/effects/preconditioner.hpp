// Preconditioners for the Schur complement, each an exact or rough Gaussian elimination of it.
#pragma once

#include <span>

#include "effects/schur.hpp"

namespace gramfit::detail {

class LevelPreconditioner {
 public:
  /// Ignores all but the diagonal of B'WB, given its inverses.
  static LevelPreconditioner diagonal(std::span<const double> inverse_masses);
  /// Exact, and dense. Pivoting leaves the redundant levels to the last.
  static LevelPreconditioner exact(const SparseTriangle& schur,
                                   std::span<const double> inverse_masses);
  /// The approximate Cholesky factor of Kyng and Sachdeva, of each factor's Laplacian. It takes
  /// some tens of iterations however weakly the levels are linked. `schur` may be null.
  static LevelPreconditioner approximate(const Cells& cells, const SparseTriangle* schur,
                                         ThreadPool& pool);

  void solve(Index width, double* table) const {
    level_kernels().substitute(steps_.view(), order_.data(), width, table);
  }

 private:
  class Graph;

  void end_step(Index level, double inverse_pivot) {
    order_.push_back(static_cast<std::int32_t>(level));
    steps_.end_row(inverse_pivot);
  }

  SparseTriangle steps_;
  std::vector<std::int32_t> order_;
};

}  // namespace gramfit::detail

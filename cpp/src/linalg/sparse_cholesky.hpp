// An up-looking L D L' factorisation of a sparse positive semidefinite matrix, in minimum degree
// order. Eigen's can neither stop once the fill is too great, nor pass over a dependent column.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "support/memory.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Sparse columns. The entries of column j lie from `starts[j]` up to `starts[j + 1]`.
struct SparseColumns {
  [[nodiscard]] Index size() const { return std::ssize(starts) - 1; }

  std::vector<std::int32_t> starts = {0};
  std::vector<std::int32_t> rows;
  std::vector<double> values;
};

class SparseCholesky {
 public:
  /// Orders a symmetric matrix, of which both triangles are given, with the whole diagonal. Empty
  /// if a factorisation would take more than so many multiplications.
  static std::optional<SparseCholesky> analyse(SparseColumns matrix, double most_work,
                                               ThreadPool& pool);

  /// Factors the matrix plus a diagonal. Returns each pivot as a fraction of its diagonal entry. A
  /// column whose fraction is below `least_pivot` depends on earlier ones, and is decoupled.
  std::vector<double> factor(std::span<const double> diagonal, double least_pivot,
                             ThreadPool& pool);
  /// x := inverse(L D L') x
  void solve(Array& x) const;

 private:
  /// Calls `visit` on each column in which row k of L has an entry, after all its descendants in
  /// the elimination tree.
  template <class Visit>
  void each_in_row(Index k, std::vector<Index>& marks, const Visit& visit);

  SparseColumns matrix_;
  /// The column of the matrix at each step, and the inverse of that.
  std::vector<std::int32_t> order_;
  std::vector<std::int32_t> step_;
  std::vector<std::int32_t> parent_;
  std::vector<std::int32_t> stack_;
  SparseColumns lower_;
  Array pivots_;
};

}  // namespace gramfit::detail

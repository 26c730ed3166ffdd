// The observations, grouped by their level of the largest factor.
#pragma once

#include <vector>

#include "data/grouping.hpp"
#include "effects/partial_sums.hpp"

namespace gramfit::detail {

/// A cell is an observation, or all that have the same levels where those are few. A group is a
/// level of the largest factor. "Factors" and "levels" here are the others, in the design's order.
///
/// Write the indicators as [B A], with A those of the groups. Eliminating the groups from the
/// normal equations leaves the Schur complement S = B'WB - B'WA inverse(A'WA) A'WB. Each factor's
/// block of S is the Laplacian of a graph on its levels.
class Cells {
 public:
  Cells(const Design& design, ThreadPool& pool);

  [[nodiscard]] Index size() const { return starts_.back(); }
  [[nodiscard]] Index groups() const { return std::ssize(inverse_masses_); }
  [[nodiscard]] Range cells_of(Index group) const { return {starts_[group], starts_[group + 1]}; }
  /// One over each group's weight, or zero if it has none.
  [[nodiscard]] const Array& inverse_masses() const { return inverse_masses_; }

  [[nodiscard]] Index factors() const { return std::ssize(codes_); }
  [[nodiscard]] Index levels() const { return offsets_.back(); }
  [[nodiscard]] Range levels_of(Index f) const { return {offsets_[f], offsets_[f + 1]}; }
  [[nodiscard]] const std::int32_t* codes(Index f) const { return codes_[f]; }
  /// Null if every cell has weight one.
  [[nodiscard]] const double* weights() const { return weights_; }
  [[nodiscard]] double weight(Index cell) const { return weights_ != nullptr ? weights_[cell] : 1; }

  /// out = S effects
  void multiply(Index width, const double* effects, double* out, ThreadPool& pool);
  /// Given sums for all of the design's levels, makes those of the others the right side for S.
  void eliminate(Index width, double* sums, ThreadPool& pool);
  /// Given the others' effects and the groups' sums, replaces those sums by the groups' effects.
  void substitute(Index width, double* table, ThreadPool& pool);

 private:
  void tabulate(const Design& design, Index combinations);
  void sort(const Design& design, ThreadPool& pool);
  /// Runs one task's part of a `GroupPass`.
  void pass(Index task, Index width, const double* effects, double* sums, double* totals) const;

  std::vector<Index> offsets_;
  std::vector<Index> starts_;
  Array inverse_masses_;
  /// These point at the design's own rows if they are in order, and otherwise at the copies.
  std::vector<const std::int32_t*> codes_;
  const double* weights_;
  std::vector<Codes> copied_codes_;
  Array copied_weights_;
  PartialSums partial_;
};

}  // namespace gramfit::detail

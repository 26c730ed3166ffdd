// Adding up the rows' errors at every alpha, a block of rows at a time.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernels/pencil.hpp"
#include "selection/leave_one_out.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

/// A row is refitted if one less its leverage is below this, and so has lost most of its digits.
inline constexpr double kLeastRemainder = 1e-9;

/// For each alpha, or nothing if the precision is too low.
using RowErrors = std::optional<std::vector<ErrorSums>>;

/// The sums of no rows.
ErrorSums empty_sums(const LeaveOneOut& job);
/// Counts one row, given its error for each target.
void add_row(ErrorSums& sums, Index row, double weight, const Array& errors);

/// One task's sums. A row's error is its residual times its gain, which is zero unless it counts.
class Tally {
 public:
  Tally(const LeaveOneOut& job, Range rows, std::span<ErrorSums> total);

  /// Moves to the first block, or the next. False after the last.
  bool next_block();
  [[nodiscard]] Range rows() const { return block_; }
  /// Zero beyond the last row.
  [[nodiscard]] const double* weights() const { return weights_.data(); }
  /// For each alpha. The caller sets them for each block.
  VectorBuffer& gains() { return gains_; }
  /// Lists the rows that have weight but no gain, to be refitted.
  void note_refits();

  /// Counts a target, given its fitted values at each alpha. Targets must come in order.
  void add(Index target, const double* y, const Vectors& fitted);
  /// Instead, counts all the targets, given the length of each row's residuals at each alpha.
  void add_pooled(const Vectors& lengths);
  /// With those, counts some targets' own residuals at one alpha.
  void add_own(Index first_target, Index alpha, const Vectors& residuals);

  /// Frees what only the blocks need.
  void finish();
  void add_to_total() const;

 private:
  const LeaveOneOut& job_;
  std::span<ErrorSums> total_;
  Index end_;
  Range block_;
  Array weights_ = Array(kBlockRows);
  VectorBuffer gains_;
  /// For each alpha, each row's squared errors so far, over the targets of one choice.
  VectorBuffer row_totals_;
  /// By target, then by alpha; or if pooled, of all targets by alpha, then of each at `own_alpha_`.
  Array squares_;
  /// By choice, then by alpha.
  Array squared_totals_;
  std::optional<Index> own_alpha_;
  /// Alphas and rows.
  std::vector<std::pair<Index, Index>> refits_;
};

/// Gives every row to a `Tally`, which `count` is to take through its blocks. `work` is the rough
/// number of multiplications for a row.
std::vector<ErrorSums> tally_rows(const LeaveOneOut& job, Index alphas, Index work,
                                  const std::function<void(Tally&)>& count);

}  // namespace gramfit::detail

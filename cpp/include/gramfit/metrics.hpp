// Comparing predictions with what was observed.
#pragma once

#include <optional>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

/// Weighted, with `mean` the weighted mean of y.
struct SumsOfSquares {
  /// sum(w (y - fitted)^2)
  double rss = 0;
  /// sum(w (fitted - mean)^2)
  double ess = 0;
  /// sum(w (y - mean)^2), and exactly 0 for a y that is constant but for rounding. The other two
  /// are then 0 as well, if they are no more than rounding.
  double tss = 0;
  /// The total weight, and the number of rows of positive weight.
  double weight = 0;
  Index rows = 0;
};

/// One result for each column. A bad cell of `fitted` throws `BadValue` with the argument `x`.
std::vector<SumsOfSquares> sums_of_squares(const DenseView& y, const DenseView& fitted,
                                           const std::optional<DenseView>& weights = std::nullopt,
                                           const Execution& execution = {});

/// 1 - (1 - r2) total_df / residual_df, or NaN if no residual degrees of freedom are left.
double adjusted_r2(double r2, Index total_df, Index residual_df);

}  // namespace gramfit

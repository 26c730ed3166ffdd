// Ridge's errors on many small folds, from the fit to all the rows.
#pragma once

#include <span>
#include <vector>

#include "gramfit/fit.hpp"
#include "selection/fold_moments.hpp"

namespace gramfit::detail {

struct FoldErrors {
  double weight = 0;
  /// Mean squared, by target, then by alpha. Empty for a fold that must be fitted.
  std::vector<double> errors;
};

/// For test sets that partition the rows. Serves each fold for which that is quick and accurate.
std::vector<FoldErrors> leave_folds_out(const Dataset& data, const FoldMoments& folds,
                                        Precision precision, const Options& options,
                                        std::span<const double> alphas, ThreadPool& pool);

}  // namespace gramfit::detail

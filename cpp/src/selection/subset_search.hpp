// Searching the moments for the subsets of least RSS.
#pragma once

#include <vector>

#include "gramfit/subsets.hpp"
#include "problem/model_moments.hpp"

namespace gramfit::detail {

struct FoundSubsets {
  /// For each size from zero, at most so many columns, in order.
  std::vector<std::vector<Index>> subsets;
  bool proved = false;
};

/// `options.widths` must cover the columns.
FoundSubsets search_subsets(const ModelMoments& sums, Index target, Index largest,
                            const SubsetOptions& options, ThreadPool& pool);

}  // namespace gramfit::detail

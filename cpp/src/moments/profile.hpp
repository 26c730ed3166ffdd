// What solvers that never form X'X know about the data.
#pragma once

#include <vector>

#include "data/dataset.hpp"
#include "moments/statistics.hpp"

namespace gramfit::detail {

/// One pass over the data, which also checks every cell. Arrays over rows are padded.
struct Profile : Statistics {
  Profile(const Dataset& data, bool fit_intercept, ThreadPool& pool);

  /// out[v] = (X - centre)' operands[v]
  void correlate(const Dataset& data, const Vectors& operands, const MutableVectors& out,
                 ThreadPool& pool) const;

  Array weights;
  /// Empty unless rows of weight zero may hold NaN; then 0 for those and 1 for the rest.
  Array row_mask;
  /// Each target, centred, and 0 in rows of weight zero.
  std::vector<Array> responses;
  /// The centred cross-products of the features with the first target.
  Array first_cross;
};

}  // namespace gramfit::detail

// What a few rows of tall data foretell about its moments.
#pragma once

#include <vector>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/relation.hpp"

namespace gramfit::detail {

/// Guesses, which save time when they are right, and never change an answer's accuracy.
struct Pilot {
  /// That the moments would have to be taken again in double-double.
  bool needs_extended = false;
  /// That these hold in all the rows.
  std::vector<Relation> relations;
};

/// `floor` and `most` are as in `DoubleFactor::weak_directions`. Guesses nothing where the rows
/// are too few for a pilot to be cheap beside them.
Pilot pilot_of(const Dataset& data, Range rows, const Options& options, double floor, Index most,
               ThreadPool& pool);

}  // namespace gramfit::detail

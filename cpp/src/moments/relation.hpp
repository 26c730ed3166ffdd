// Relations among the features with whole factors, such as that of a category's indicators. They
// can hold exactly, and then need no sums in double-double.
#pragma once

#include <vector>

#include "data/dataset.hpp"
#include "linalg/double_factor.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// In each row, the features times `factors` add up to `total`.
struct Relation {
  Array factors;
  double total;
  /// Whether its columns have whole sums, and their products obey it with no rounding at all.
  bool is_exact_in_sums;
};

/// Those that the sums allow, of the ones that a factor's small pivots suggest. There are none if
/// those are many.
std::vector<Relation> suspected_relations(const MomentsData& sums, const DoubleFactor& factor);

/// Reads the columns that take part, unless the sums have shown it.
bool holds(const Relation& relation, const Dataset& data, Range rows, ThreadPool& pool);

std::vector<Array> factors_of(const std::vector<Relation>& relations);

}  // namespace gramfit::detail

// The moments of rows, in a given precision.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "linalg/gram.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

/// In doubles: the memory that the moments of this data, and a solve from them, need.
double accumulation_memory(const Dataset& data, Precision precision, ThreadPool& pool);

/// The moments of a range of rows. Throws `BadValue` for bad cells, and `TooLarge`.
MomentsData accumulate(const Dataset& data, Range rows, Precision precision, ThreadPool& pool);

/// Each target's `MomentsData::residual_squares`, taken from the rows themselves, which keeps its
/// digits when the fit is nearly exact.
std::vector<double> residual_squares(const Dataset& data, Range rows, const MomentsData& sums,
                                     std::span<const ExtendedVector> coefs, ThreadPool& pool);

}  // namespace gramfit::detail

// From rows to sums, in a given precision.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "moments/gram.hpp"
#include "moments/sums.hpp"

namespace gramfit::detail {

/// In doubles: the memory that the sums of this data, and a solve from them, need.
double accumulation_memory(const Dataset& data, Precision precision, Team& team);

/// The sums of a range of rows. Throws `BadValue` for bad cells, and `TooLarge`.
Sums accumulate(const Dataset& data, Range rows, Precision precision, Team& team);

/// Each target's `Sums::residual_squares`, taken from the rows themselves, which keeps its digits
/// when the fit is nearly exact.
std::vector<double> residual_squares(const Dataset& data, Range rows, const Sums& sums,
                                     std::span<const ExtendedVector> coefs, Team& team);

}  // namespace gramfit::detail

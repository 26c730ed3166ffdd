// Choosing among the lasso's equally good fits to a category.
#pragma once

#include <span>

#include "gramfit/fit.hpp"

namespace gramfit::detail {

/// A number taken from every level's coefficient, and added to the intercept, changes no
/// prediction. With an even count of levels it can leave the L1 penalty unchanged too, so rounding
/// would decide. This makes each lower weighted median zero, and returns what to add to the
/// intercept.
double zero_median_levels(std::span<double> coef, const Options& options, double alpha);

}  // namespace gramfit::detail

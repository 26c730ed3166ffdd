// How finely each column's cells were rounded.
#pragma once

#include <vector>

#include "data/dataset.hpp"

namespace gramfit::detail {

/// As `Matrix::epsilon`, for X or y, except that doubles are exact if every observation in these
/// rows is a whole number. Only columns whose `means` are large enough for that to matter are read.
std::vector<double> epsilon_of(const Matrix& matrix, const double* means, const Dataset& data,
                               Range rows);

}  // namespace gramfit::detail

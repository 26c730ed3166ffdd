// Giving a Gram product the caller's own cells, which spares it a packed copy.
#pragma once

#include "data/dataset.hpp"
#include "linalg/gram.hpp"

namespace gramfit::detail {

/// Whether most columns can be lent. The others cost more than they would in a packed product.
bool is_worth_lending(const Dataset& data);

/// Makes the panel's loan the vectors [1, X - shift, y - shift], each times the square root of the
/// weights, which must be the panel's first vector. Columns that cannot be lent are packed.
void lend_rows(const Dataset& data, const double* shift, Range rows, Panel& panel);

}  // namespace gramfit::detail

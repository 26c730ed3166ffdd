// Reading chosen rows or columns of a matrix, in the order in which they lie in memory.
#pragma once

#include <span>

#include "data/dataset.hpp"

namespace gramfit::detail {

/// As `Matrix::read_columns`, for a list of columns. Column `columns[a]` is packed at `out[a]`.
void read_chosen(const Matrix& matrix, Range rows, std::span<const Index> columns,
                 const double* shift, std::span<double* const> out);

/// Whether each row is one run of floating-point cells.
bool has_plain_rows(const Matrix& matrix);

/// Whether `rows_of` copies only the weights and a few targets.
bool reads_rows_in_place(const Dataset& data);

/// As `Dataset::take`, for reading once. The data and the list must outlive the result.
Dataset rows_of(const Dataset& data, std::span<const Index> rows, ThreadPool& pool);

}  // namespace gramfit::detail

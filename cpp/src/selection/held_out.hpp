// The errors of fitted models on a fold's test rows.
#pragma once

#include <span>

#include "selection/error_table.hpp"

namespace gramfit::detail {

/// Holds a copy of the rows.
ErrorTable::Test test_on(const Dataset& data, std::span<const Index> rows, ThreadPool& pool);
/// Refers to the rows' moments.
ErrorTable::Test test_on(const MomentsData& test);

}  // namespace gramfit::detail

// The moments of data that has categories of many levels.
#pragma once

#include <memory>
#include <optional>

#include "moments/accumulate.hpp"
#include "moments/level_moments.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {

/// Calls `read`, which reads some columns of X. A `BadValue` gets its column's position in all of
/// X.
template <class Read>
auto with_columns_at(std::span<const Index> positions, const Read& read) {
  try {
    return read();
  } catch (const BadValue& error) {
    if (error.argument != BadValue::Argument::x) throw;
    refuse_value(error.argument, error.row, positions[error.column], error.problem, error.remedy);
  }
}

/// As `accumulate`, but a row costs the same however many levels there are: an indicator's products
/// are just sums over its level's rows. Empty if no block of indicators is wide enough to gain.
std::optional<MomentsData> accumulate_by_level(const Dataset& data, Range rows, Precision precision,
                                               ThreadPool& pool);

/// The block of indicators with the most levels, or null if there is none.
const DenseView* largest_category(const Matrix& x);

/// Keeps the largest category, which there must be, as sums by level.
std::shared_ptr<const LevelMoments> level_moments(const Dataset& data, Precision precision,
                                                  ThreadPool& pool);

}  // namespace gramfit::detail

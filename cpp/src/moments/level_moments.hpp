// Moments that take memory in proportion to a category's levels, and not to their square.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "moments/moments_data.hpp"
#include "moments/statistics.hpp"
#include "support/range.hpp"

namespace gramfit::detail {

/// One category's indicators, as sums over each level's rows. "The rest" is the other columns.
struct LevelSums {
  LevelSums(Range features, const MomentsData& rest)
      : features(features), width(rest.mean.size() + 1), table((features.size() + 1) * width) {}

  [[nodiscard]] Index levels() const { return features.size(); }
  [[nodiscard]] Extended weight(Index level) const { return table[(level + 1) * width - 1]; }
  /// Whether an interaction's squares are neither too large nor too small, nor NaN.
  [[nodiscard]] bool in_range() const;
  /// The weighted sums of [rest, y, 1] over all the rows.
  [[nodiscard]] ExtendedVector total() const;

  /// Writes the indicators' means, and their centred products with each other and with the rest,
  /// whose features lie at `positions`.
  void write(const MomentsData& rest, std::span<const Index> positions, MomentsData& sums) const;

  Range features;
  Index width;
  /// For each level, and then for the rows of none: the weighted sums of [rest, y, 1], where the
  /// rest and y are shifted by their rounded means.
  ExtendedVector table;
  /// Only for an interaction: each column's weighted sum of squares. A level's sums are then of
  /// products with its column, and the table ends with the sums over all the rows.
  ExtendedVector squares;
};

class LevelMoments {
 public:
  LevelMoments(MomentsData rest, LevelSums sums) : rest(std::move(rest)), sums(std::move(sums)) {}

  [[nodiscard]] Index features() const { return rest.features() + sums.levels(); }
  /// Where a column of [rest y] lies in [X y].
  [[nodiscard]] Index position(Index j) const {
    return j < sums.features.begin ? j : j + sums.levels();
  }
  /// A level's means of [rest y], less the means of all rows. The level must have some weight.
  void deviation(Index level, ExtendedVector& out) const;
  [[nodiscard]] Statistics statistics(bool fit_intercept) const;
  /// The whole matrix, which is made on first use.
  [[nodiscard]] const std::shared_ptr<const MomentsData>& expanded() const;

  const MomentsData rest;
  const LevelSums sums;

 private:
  ExtendedVector total_ = sums.total();
  mutable std::once_flag expanding_;
  mutable std::shared_ptr<const MomentsData> expanded_;
};

}  // namespace gramfit::detail

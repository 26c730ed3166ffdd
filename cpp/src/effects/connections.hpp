// How the rows connect the levels of different factors, which makes some levels redundant.
#pragma once

#include <span>
#include <vector>

#include "data/grouping.hpp"
#include "effects/design.hpp"

namespace gramfit::detail {

/// A partition of one factor's levels into those that other factors link, directly or in a chain.
class Components {
 public:
  /// At first each level is alone.
  Components(const Design& design, Index factor);

  /// Joins the levels whose observations share a level of `other`.
  void link_by(Index other);
  void join(std::int32_t a, std::int32_t b);

  /// The first level in a level's component.
  std::int32_t find(std::int32_t code);
  /// The number of components that have observations.
  [[nodiscard]] Index count() const { return count_; }

 private:
  const Design& design_;
  Index factor_;
  Codes parents_;
  Index count_;
};

/// Whether all observations of each level are in one group.
bool is_nested(const Design& design, Index factor, std::span<const std::int32_t> groups);

}  // namespace gramfit::detail

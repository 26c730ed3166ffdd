// A factor: the level of each row, in a category that may have any number of them.
#pragma once

#include <cstdint>
#include <span>

#include "gramfit/views.hpp"

namespace gramfit {

/// `number_groups` makes the codes from ids of any type.
struct FactorView {
  /// For each row, a number from zero to below `levels`. Rows of weight zero may hold any number.
  std::span<const std::int32_t> codes;
  Index levels = 0;
};

}  // namespace gramfit

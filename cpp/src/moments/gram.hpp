// The one pass: all products of a set of long lines, packed a panel at a time on every thread.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "support/extended.hpp"
#include "support/team.hpp"

namespace gramfit::detail {

enum class Precision : std::uint8_t { plain, extended };

/// A stretch of every line, being filled.
struct Panel {
  /// `low` is set in extended precision only.
  MutableLines lines;
  /// Whether the fill left any low part that is not zero.
  bool has_low = false;
  /// A fill may note how many ones it left in the first line, for the next fill to keep.
  Index ones = 0;
  /// A fill may add the weights that it meets.
  WeightTally tally = {0, 0};

  [[nodiscard]] MutableLines slice(Index first, Index count) const {
    const Index offset = first * lines.stride;
    return {lines.high + offset, lines.stride, count,
            lines.low != nullptr ? lines.low + offset : nullptr};
  }
};

struct LineSource {
  Index lines;
  /// The first this many lines meet all others. Any later line meets only those, and itself.
  Index shared;
  Range steps;
  /// Packs these steps of every line, padded.
  std::function<void(Range, Panel&)> fill;
  /// Optional. As `Matrix::locate`, for the cells that those steps will read.
  std::function<void(Range, Index, std::vector<const char*>&)> locate;
};

struct Gram {
  /// Of the shared lines.
  Symmetric shared;
  /// For each later line: its products with the shared lines, then with itself.
  std::vector<ExtendedVector> others;
  WeightTally tally = {0, 0};
};

/// In doubles: the memory that `gram` needs, apart from the data.
double gram_memory(Index lines, Index shared, Precision precision, int workers);

Gram gram(const LineSource& source, Precision precision, Team& team);

}  // namespace gramfit::detail

#include "linalg/null_space.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace gramfit::detail {
namespace {

/// A bit for each cell of a vector, which is set unless that is zero.
using Pattern = std::vector<std::uint64_t>;
constexpr Index kBits = 64;

Pattern pattern_of(const ExtendedVector& vector) {
  Pattern pattern(ceil_div(vector.size(), kBits));
  for (Index j = 0; j < vector.size(); ++j)
    pattern[j / kBits] |= static_cast<std::uint64_t>(vector.high[j] != 0) << (j % kBits);
  return pattern;
}

}  // namespace

/// Modified Gram-Schmidt. Most dependences share no column, and are orthogonal already.
NullSpace::NullSpace(std::vector<ExtendedVector> vectors, ThreadPool& pool)
    : units_(std::move(vectors)) {
  const Index count = std::ssize(units_);
  std::vector<Pattern> patterns(count);
  std::ranges::transform(units_, patterns.begin(), pattern_of);
  std::vector<Index> overlapping;
  for (Index d = 0; d < count; ++d) {
    ExtendedVector unit(units_[d].size());
    unit.add(1.0 / sqrt(dot(units_[d], units_[d])), units_[d]);
    Index length = unit.size();
    while (length > 1 && unit.high[length - 1] == 0) --length;
    const Pattern& own = patterns[d];
    overlapping.clear();
    for (Index e = d + 1; e < count; ++e) {
      std::uint64_t shared = 0;
      for (Index w = 0; w < std::ssize(own); ++w) shared |= own[w] & patterns[e][w];
      if (shared == 0) continue;
      overlapping.push_back(e);
      for (Index w = 0; w < std::ssize(own); ++w) patterns[e][w] |= own[w];
    }
    pool.split(std::ssize(overlapping), ceil_div(20'000, length), [&](Range some) {
      for (Index k = some.begin; k < some.end; ++k) {
        ExtendedVector& later = units_[overlapping[k]];
        later.add(0, length, -dot(unit.from(0), later.from(0), length), unit.from(0));
      }
    });
    units_[d] = std::move(unit);
    pool.poll();
  }
}

void NullSpace::remove_from(ExtendedVector& vector) const {
  for (const ExtendedVector& unit : units_) vector.add(-dot(unit, vector), unit);
}

}  // namespace gramfit::detail

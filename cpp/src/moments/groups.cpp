#include "moments/groups.hpp"

#include <algorithm>
#include <numeric>

namespace gramfit::detail {
namespace {

/// A copy of so many cells stays in cache while it is read.
constexpr Index kCellsPerCopy = 1 << 19;

/// The number of stored cells in a row. A category takes one.
Index stored_width(const Dataset& data) {
  if (data.x().sparse() != nullptr) return 1 + data.x().cells() / data.rows() + data.targets();
  Index width = data.targets();
  for (const DenseView& block : data.x().dense()->blocks()) {
    width += block.element == Element::indicator ? 1 : block.cols;
  }
  return width;
}

}  // namespace

Index rows_per_copy(const Dataset& data) {
  const Index width = stored_width(data);
  const Index p = data.features();
  // A merge costs p^2, and a row width^2.
  return std::max(kCellsPerCopy / width, 32 * p * p / width);
}

MomentsData moments_of_rows(const Dataset& data, std::span<const Index> rows,
                            const Accumulator& read, ThreadPool& pool) {
  MomentsData sums(data.features(), data.targets());
  sums.epsilon = data.x().epsilon();
  if (rows.empty()) return sums;
  const auto breaks = [](Index row, Index next) { return next != row + 1; };
  if (std::ranges::adjacent_find(rows, breaks) == rows.end()) {
    return read(data, {rows.front(), rows.back() + 1});
  }
  const Index copies = std::max<Index>(std::ssize(rows) / rows_per_copy(data), 1);
  const Index height = ceil_div(std::ssize(rows), copies);
  try {
    for (Index b = 0; b * height < std::ssize(rows); ++b) {
      const Range some = piece(b, height, std::ssize(rows));
      sums.merge(read(data.take(rows.subspan(some.begin, some.size()), pool), {0, some.size()}));
      pool.poll();
    }
  } catch (const BadValue&) {
    data.refuse_bad_cells(pool);  // by the row's place in the data, not in a copy
    throw;
  }
  return sums;
}

std::vector<MomentsData> moments_by_group(const Dataset& data, std::span<const std::int32_t> groups,
                                          Index count, const Accumulator& read, ThreadPool& pool) {
  std::vector<MomentsData> sums(count, moments_of_rows(data, {}, read, pool));
  // A block of rows at a time, so that neighbours in other groups are still in cache.
  const Index height = std::min(rows_per_copy(data), data.rows()) * count;
  std::vector<Index> sorted(std::min(height, data.rows()));
  for (Index b = 0; b * height < data.rows(); ++b) {
    const Range rows = piece(b, height, data.rows());
    std::vector<Index> ends(count + 1);
    for (Index i = rows.begin; i < rows.end; ++i) ++ends[groups[i] + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (Index i = rows.begin; i < rows.end; ++i) sorted[ends[groups[i]]++] = i;
    for (Index g = 0, begin = 0; g < count; begin = ends[g++]) {
      if (ends[g] == begin) continue;
      sums[g].merge(
          moments_of_rows(data, std::span(sorted).subspan(begin, ends[g] - begin), read, pool));
      pool.poll();
    }
  }
  return sums;
}

}  // namespace gramfit::detail

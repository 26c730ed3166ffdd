#include "moments/groups.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "data/rounding.hpp"
#include "data/scattered.hpp"

namespace gramfit::detail {
namespace {

/// A copy of so many cells stays in cache while it is read.
constexpr Index kCellsPerCopy = 1 << 17;

/// The number of stored cells in a row. A category takes one.
Index stored_width(const Dataset& data) {
  if (data.x().sparse() != nullptr) return 1 + data.x().cells() / data.rows() + data.targets();
  Index width = data.targets();
  for (const DenseView& block : data.x().dense()->blocks()) {
    width += block.element == Element::indicator ? 1 : block.cols;
  }
  return width;
}

/// As `epsilon_of` has it, for a cell of a type with this epsilon.
double epsilon_of_cell(double cell, double epsilon) {
  const bool whole = std::abs(cell) >= kLarge && !is_coarse(cell) && cell == std::trunc(cell);
  return whole && epsilon == kEpsilon ? kExact : epsilon;
}

}  // namespace

Grouping::Grouping(std::span<const std::int32_t> groups, Range rows, Index count)
    : starts_(count + 2) {
  for (Index i = rows.begin; i < rows.end; ++i) {
    if (groups[i] >= 0) ++starts_[groups[i] + Index{2}];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  rows_.resize(starts_.back());
  for (Index i = rows.begin; i < rows.end; ++i) {
    if (groups[i] >= 0) rows_[starts_[groups[i] + Index{1}]++] = i;
  }
}

void read_row(const Matrix& matrix, Index row, ExtendedVector& cells, Index first) {
  const Range rows{row, row + 1};
  constexpr Index kColumns = 16;
  std::array<double, kColumns * kPadding> vectors{};
  for (Index b = 0; b * kColumns < matrix.cols(); ++b) {
    const Range cols = piece(b, kColumns, matrix.cols());
    matrix.read_columns(rows, cols, nullptr, vectors.data(), kPadding);
    for (Index j = 0; j < cols.size(); ++j)
      cells.set(first + cols.begin + j, vectors[j * kPadding]);
  }
  matrix.each_remainder(rows, {0, matrix.cols()}, [&](Index /*i*/, Index j, double remainder) {
    cells.low[first + j] = remainder;
  });
}

void add_row(MomentsData& sums, const Dataset& data, Index row, double factor, ThreadPool& pool) {
  std::array<double, kPadding> weights{};
  data.read_weights({row, row + 1}, weights.data());
  const double weight = weights[0] * factor;
  if (!(weight >= 0)) data.refuse_bad_cells(pool);
  if (weight == 0 && data.skips_zero_weight()) return;
  const Index p = data.features();
  ExtendedVector cells(sums.mean.size());
  read_row(data.x(), row, cells);
  read_row(data.y(), row, cells, p);
  for (Index j = 0; j < cells.size(); ++j) {
    if (weight * cells.high[j] * cells.high[j] < kLargestSquare) continue;
    data.refuse_bad_cells(pool);
    data.refuse_magnitude(j, true);
  }
  if (weight == 0) return;

  const auto widen = [&](const Matrix& matrix, Index first, std::vector<double>& epsilon) {
    for (Index j = 0; const double own : matrix.epsilon()) {
      epsilon[j] =
          std::max(sums.rows > 0 ? epsilon[j] : 0, epsilon_of_cell(cells.high[first + j], own));
      ++j;
    }
  };
  widen(data.x(), 0, sums.epsilon);
  widen(data.y(), p, sums.target_epsilon);
  if (sums.rows++ == 0) sums.mean = cells;
  cells.add(-1.0, sums.mean);
  const Extended fraction = weight / (sums.weight + weight);
  sums.add_outer(sums.weight * fraction, cells, cells);
  sums.mean.add(fraction, cells);
  sums.weight += weight;
  sums.log_weight += std::log(weight);
  for (Index j = 0; j < cells.size(); ++j) {
    if (cells.high[j] != 0 && sums.squares(j).high < kSmallestSquare)
      data.refuse_magnitude(j, false);
  }
}

Index rows_per_copy(const Dataset& data) {
  const Index width = stored_width(data);
  const Index p = data.features();
  // A merge costs p^2, and a row width^2.
  if (reads_rows_in_place(data)) return std::max<Index>(kCellsPerCopy / width, 256 * p);
  return std::max(kCellsPerCopy / width, 32 * p * p / width);
}

MomentsData moments_of_rows(const Dataset& data, std::span<const Index> rows,
                            const Accumulator& read, ThreadPool& pool) {
  MomentsData sums(data.features(), data.targets());
  sums.epsilon = data.x().epsilon();
  if (std::ssize(rows) <= kFewRows) {
    for (const Index row : rows) add_row(sums, data, row, 1, pool);
    return sums;
  }
  const auto breaks = [](Index row, Index next) { return next != row + 1; };
  if (std::ranges::adjacent_find(rows, breaks) == rows.end()) {
    return read(data, {rows.front(), rows.back() + 1});
  }
  const Index copies = std::max<Index>(std::ssize(rows) / rows_per_copy(data), 1);
  const Index height = ceil_div(std::ssize(rows), copies);
  locating_bad_cells(data, pool, [&] {
    for (Index b = 0; b * height < std::ssize(rows); ++b) {
      const Range some = piece(b, height, std::ssize(rows));
      sums.merge(
          read(rows_of(data, rows.subspan(some.begin, some.size()), pool), {0, some.size()}));
      pool.poll();
    }
  });
  return sums;
}

std::vector<MomentsData> moments_by_group(const Dataset& data, std::span<const std::int32_t> groups,
                                          Index count, const Accumulator& read, ThreadPool& pool) {
  std::vector<MomentsData> sums(count, moments_of_rows(data, {}, read, pool));
  // A block of rows at a time, so that neighbours in other groups are still in cache.
  const Index height = std::min(rows_per_copy(data), data.rows()) * count;
  for (Index b = 0; b * height < data.rows(); ++b) {
    const Range block = piece(b, height, data.rows());
    const Grouping grouping(groups, block, count);
    // Groups that are too small to share among threads get one each.
    const bool small = block.size() / count * data.features() <= 2 * kCellsPerCopy &&
                       block.size() * data.features() > kCellsPerCopy;
    pool.split(count, small ? 1 : count, [&](Range some) {
      for (Index g = some.begin; g < some.end; ++g) {
        if (grouping.rows(g).empty()) continue;
        MomentsData part = moments_of_rows(data, grouping.rows(g), read, pool);
        if (sums[g].rows == 0) std::swap(sums[g], part);
        sums[g].merge(part);
        pool.poll();
      }
    });
  }
  return sums;
}

}  // namespace gramfit::detail

// Finding the categories that are nested in the clusters.
#include <algorithm>
#include <cmath>

#include "inference/clusters.hpp"

namespace gramfit::detail {
namespace {

/// A column of zeros and ones whose ones all lie in one cluster.
struct Level {
  Index column;
  Index cluster = -1;
  Index rows = 0;
  bool nested = true;
};
using Category = std::vector<Level>;

/// One for each column, nested or not.
std::vector<Level> read_levels(const Dataset& data, const Codes& groups, ThreadPool& pool) {
  constexpr Index kWidth = 64;
  std::vector<Level> levels(data.features());
  pool.split(data.features(), kWidth, [&](Range cols) {
    VectorBuffer cells(cols.size(), kBlockRows);
    Array weights(kBlockRows);
    for (Index b = 0; b * kBlockRows < data.rows(); ++b) {
      const Range rows = piece(b, kBlockRows, data.rows());
      data.read_weights(rows, weights.data());
      data.x().read_columns(rows, cols, nullptr, cells[0], cells.stride());
      for (Index j = cols.begin; j < cols.end; ++j) {
        Level& level = levels[j];
        level.column = j;
        for (Index i = 0; level.nested && i < rows.size(); ++i) {
          const double cell = cells[j - cols.begin][i];
          if (cell == 0 || weights[i] == 0) continue;
          if (level.rows++ == 0) level.cluster = groups[rows.begin + i];
          level.nested = cell == 1 && level.cluster == groups[rows.begin + i];
        }
      }
      pool.poll();
    }
  });
  return levels;
}

/// Groups nested columns into categories. A block of indicators is one if all its columns are
/// nested. Each other column joins the first category with which it shares no row.
std::vector<Category> categories_of(std::vector<Level> levels, const Matrix& x,
                                    const MomentsData& sums) {
  std::vector<Category> declared;
  const MatrixView* dense = x.dense();
  for (std::size_t b = 0; dense != nullptr && b < dense->blocks().size(); ++b) {
    if (dense->blocks()[b].element != Element::indicator) continue;
    const auto own = std::span(levels).subspan(dense->offsets()[b], dense->blocks()[b].cols);
    if (std::ranges::all_of(own, &Level::nested)) declared.emplace_back(own.begin(), own.end());
    for (Level& level : own) level.nested = false;
  }
  std::erase_if(levels, [](const Level& level) { return !level.nested || level.rows == 0; });
  // Largest first, so that a treatment of part of a level does not displace that level.
  std::ranges::stable_sort(levels, std::greater{}, &Level::rows);
  std::vector<Category> found;
  for (const Level& level : levels) {
    const auto overlaps = [&](const Level& other) {
      if (other.cluster != level.cluster) return false;
      const double independent =
          (sums.weight * sums.mean[level.column] * sums.mean[other.column]).high;
      return sums.xx(level.column, other.column).high + independent > 1e-9 * independent;
    };
    const auto category = std::ranges::find_if(
        found, [&](const Category& each) { return std::ranges::none_of(each, overlaps); });
    (category != found.end() ? *category : found.emplace_back()).push_back(level);
  }
  declared.insert(declared.end(), found.begin(), found.end());
  return declared;
}

}  // namespace

Index nested_parameters(const Regression& model, const Dataset& data,
                        std::span<const Clusters> ways, ThreadPool& pool) {
  std::vector<Index> columns;
  bool complete = false;
  for (const auto& [groups, count] : ways) {
    std::vector<Index> sizes(count);
    for (const std::int32_t group : groups) {
      if (group >= 0) ++sizes[group];
    }
    for (const Category& each :
         categories_of(read_levels(data, groups, pool), data.x(), *model.centred)) {
      // The rows in none of the levels are the baseline, which must lie in one cluster too.
      std::vector<Index> baseline = sizes;
      for (const Level& level : each) {
        if (level.rows > 0) baseline[level.cluster] -= level.rows;
      }
      const Index clusters = count - std::ranges::count(baseline, 0);
      if (clusters > 1) continue;
      complete = complete || clusters == 0;
      for (const Level& level : each) columns.push_back(level.column);
    }
  }
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  Index rank = std::ssize(columns);
  if (std::ranges::any_of(columns,
                          [&](Index j) { return model.obstacle_of(j) != Obstacle::none; })) {
    const MomentsData own = model.centred->select(columns);
    const ModelMoments seen(own, model.intercept);
    rank = Factor::of(seen.system({}), pool)->rank();
  }
  return rank - (complete && !model.intercept ? 1 : 0);
}

}  // namespace gramfit::detail

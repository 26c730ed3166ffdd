#include "moments/levels.hpp"

#include <algorithm>
#include <utility>

namespace gramfit::detail {
namespace {

/// With fewer levels than this, multiplying out the zeros and ones is quicker.
constexpr Index kManyLevels = 64;
constexpr Index kPanelRows = 256;

/// A wide block of indicators, and the feature at which it starts.
struct Category {
  DenseView view;
  Index first;

  [[nodiscard]] Index levels() const { return view.cols; }

  /// `levels()` for a row that has none of the indicators.
  [[nodiscard]] Index level(Index row) const {
    const auto* codes = static_cast<const std::int32_t*>(view.data);
    const Index level = Index{codes[row * view.row_stride]} - view.first_level;
    return level >= 0 && level < levels() ? level : levels();
  }
};

/// X, as its wide categories and the rest.
struct Split {
  explicit Split(const MatrixView& x) {
    for (std::size_t b = 0; b < x.blocks().size(); ++b) {
      const DenseView& block = x.blocks()[b];
      if (block.element == Element::indicator && block.values == nullptr &&
          block.cols >= kManyLevels) {
        categories.push_back({block, x.offsets()[b]});
        continue;
      }
      rest.push_back(block);
      for (Index j = 0; j < block.cols; ++j) features.push_back(x.offsets()[b] + j);
    }
  }

  std::vector<Category> categories;
  std::vector<DenseView> rest;
  /// Where each column of the rest lies in X.
  std::vector<Index> features;
};

/// Computes one category's rows of the moments, including its products with the other columns.
class LevelSums {
 public:
  LevelSums(const Split& split, Index own, const Dataset& rest, const MomentsData& of_rest)
      : split_(split),
        earlier_(std::span(split.categories).first(own)),
        own_(split.categories[own]),
        rest_(rest),
        of_rest_(of_rest),
        width_(of_rest.mean.size() + 1),
        table_((own_.levels() + 1) * width_) {}

  /// Also adds to `sums` the total weight of each pair of levels, from this category and an earlier
  /// one.
  void read(Range rows, MomentsData& sums, ThreadPool& pool) {
    // Blocked summation keeps the rounding error of a long sum below the rank tolerance.
    const Index block_rows = std::max<Index>(4096, 4 * own_.levels());
    for (Index first = rows.begin; first < rows.end; first += block_rows) {
      pool.poll();
      table_.add(1.0, read_block({first, std::min(first + block_rows, rows.end)}, sums));
    }
  }

  /// Writes the means, and the centred products with this category and with the rest.
  void centre(MomentsData& sums) const {
    ExtendedVector total(width_);
    for (Index l = 0; l <= own_.levels(); ++l) total.add(0, width_, 1.0, table_.from(l * width_));
    const Index q = rest_.features();
    for (Index l = 0; l < own_.levels(); ++l) {
      const Index i = own_.first + l;
      const Extended fraction = weight(l) / total[width_ - 1];
      const auto cross = [&](Index j, Extended squares) {
        return squares.high > 0 ? table_[l * width_ + j] - fraction * total[j] : Extended();
      };
      sums.mean.set(i, fraction);
      for (Index m = 0; m < l; ++m) sums.xx.set(i, own_.first + m, -fraction * weight(m));
      sums.xx.set(i, i, fraction * (total[width_ - 1] - weight(l)));
      for (Index j = 0; j < std::ssize(split_.features); ++j) {
        const Index other = split_.features[j];
        sums.xx.set(std::max(i, other), std::min(i, other), cross(j, of_rest_.xx(j, j)));
      }
      for (Index t = 0; t < sums.targets(); ++t) sums.xy[t].set(i, cross(q + t, sums.yy[t]));
    }
  }

  /// Centres the products with earlier categories, whose means must be in place.
  void centre_pairs(MomentsData& sums) const {
    for (const Category& other : earlier_) {
      for (Index l = 0; l < own_.levels(); ++l) {
        sums.xx.cells.add(Symmetric::start(own_.first + l) + other.first, other.levels(),
                          -weight(l), sums.mean.from(other.first));
      }
    }
  }

 private:
  [[nodiscard]] Extended weight(Index level) const { return table_[(level + 1) * width_ - 1]; }

  [[nodiscard]] ExtendedVector read_block(Range rows, MomentsData& sums) const {
    const Index q = rest_.features();
    const Index stride = padded(q) + padded(rest_.targets() + 1);
    Array high(kPanelRows * stride);
    Array low(high.size());
    Array weights(kPanelRows);
    ExtendedVector table(table_.size());
    for (Index first = rows.begin; first < rows.end; first += kPanelRows) {
      const Range panel{first, std::min(first + kPanelRows, rows.end)};
      rest_.read_weights(panel, weights.data());
      rest_.x().read_rows(panel, {0, q}, high.data(), stride);
      rest_.y().read_rows(panel, {0, rest_.targets()}, high.data() + q, stride);
      for (Index i = 0; i < panel.size(); ++i) {
        shift(&high[i * stride], &low[i * stride]);
      }
      rest_.each_remainder(panel, [&](Index i, Index j, double remainder) {
        add_to(high[i * stride + j], low[i * stride + j], remainder);
      });
      for (Index i = 0; i < panel.size(); ++i) {
        if (weights[i] == 0) continue;
        const Index level = own_.level(first + i);
        table.add(level * width_, width_, weights[i], {&high[i * stride], &low[i * stride]});
        if (level < own_.levels()) add_pairs(first + i, level, weights[i], sums);
      }
    }
    return table;
  }

  /// Turns a row of [rest y] into [rest - mean, y - mean, 1], exactly.
  void shift(double* high, double* low) const {
    const double* mean = of_rest_.mean.high.data();
    for (Index j = 0; j + 1 < width_; ++j) {
      const Extended shifted = Extended::sum(high[j], -mean[j]);
      high[j] = shifted.high;
      low[j] = shifted.low;
    }
    high[width_ - 1] = 1;
  }

  void add_pairs(Index row, Index level, double weight, MomentsData& sums) const {
    const Index i = own_.first + level;
    for (const Category& other : earlier_) {
      const Index m = other.level(row);
      if (m < other.levels()) sums.xx.set(i, other.first + m, sums.xx(i, other.first + m) + weight);
    }
  }

  const Split& split_;
  std::span<const Category> earlier_;
  const Category& own_;
  const Dataset& rest_;
  const MomentsData& of_rest_;
  Index width_;
  /// For each level, and then for none: the weighted sums of [rest - mean, y - mean, 1].
  ExtendedVector table_;
};

}  // namespace

std::optional<MomentsData> accumulate_by_level(const Dataset& data, Range rows, Precision precision,
                                               ThreadPool& pool) {
  const MatrixView* x = data.x().dense();
  if (x == nullptr) return std::nullopt;
  Split split(*x);
  if (split.categories.empty()) return std::nullopt;
  static constexpr double kZero = 0;  // a data set needs a column
  if (split.features.empty()) split.rest = {strided(&kZero, data.rows(), 1, 0, 0)};
  const Dataset rest(data, Matrix::of(MatrixView(split.rest)));

  std::optional<MomentsData> of_rest;
  try {
    of_rest = accumulate(rest, rows, precision, pool);
  } catch (const BadValue&) {  // it numbers the columns of the rest, and not those of X
    data.refuse_bad_cells(pool);
    return std::nullopt;
  }
  std::vector<Index> origin(data.features(), -1);
  for (Index j = 0; j < std::ssize(split.features); ++j) origin[split.features[j]] = j;
  MomentsData sums = of_rest->select(origin);
  if (sums.rows == 0) return sums;

  std::vector<LevelSums> each;
  each.reserve(split.categories.size());
  for (Index c = 0; c < std::ssize(split.categories); ++c) {
    each.emplace_back(split, c, rest, *of_rest);
  }
  pool.run(std::ssize(each), [&](Index c, int /*worker*/) { each[c].read(rows, sums, pool); });
  for (const LevelSums& category : each) {
    category.centre(sums);
    category.centre_pairs(sums);
  }
  return sums;
}

}  // namespace gramfit::detail

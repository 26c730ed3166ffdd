#include "moments/levels.hpp"

#include <algorithm>
#include <utility>

#include "data/indicators.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kPanelRows = 256;

/// With fewer levels than this, multiplying out the zeros and ones is quicker.
Index many_levels(Precision precision, Range rows) {
  return precision == Precision::extended && rows.size() > 4 * kPanelRows ? 20 : 64;
}

Index levels_of(const DenseView& block) {
  return block.element == Element::indicator && block.values == nullptr ? block.cols : 0;
}

/// A wide block of indicators, and the feature at which it starts.
struct Category {
  DenseView view;
  Index first;

  [[nodiscard]] Index levels() const { return view.cols; }

  /// `levels()` for a row that has none of the indicators.
  [[nodiscard]] Index level(Index row) const { return indicator_column(view, row); }

  [[nodiscard]] bool is_interaction() const { return view.values != nullptr; }
  /// A factor times the row's cell in its level's column.
  [[nodiscard]] Extended times_cell(Index row, Extended factor) const {
    return is_interaction() ? factor * view.values[row] : factor;
  }
};

/// X, as some of its categories and the rest.
struct Split {
  template <class Choose>
  Split(const Dataset& data, const Choose& is_chosen) : rest(data) {
    const MatrixView& x = *data.x().dense();
    std::vector<DenseView> others;
    for (std::size_t b = 0; b < x.blocks().size(); ++b) {
      const DenseView& block = x.blocks()[b];
      if (is_chosen(block)) {
        categories.push_back({block, x.offsets()[b]});
        continue;
      }
      others.push_back(block);
      for (Index j = 0; j < block.cols; ++j) positions.push_back(x.offsets()[b] + j);
    }
    static constexpr double kZero = 0;  // a data set needs a column
    if (positions.empty()) others = {strided(&kZero, data.rows(), 1, 0, 0)};
    rest = Dataset(data, Matrix::of(MatrixView(others)));
  }

  /// Throws `BadValue` with the column's position in X.
  [[nodiscard]] MomentsData moments_of_rest(Range rows, Precision precision,
                                            ThreadPool& pool) const {
    const MomentsData sums =
        with_columns_at(positions, [&] { return accumulate(rest, rows, precision, pool); });
    return positions.empty() ? sums.select({}) : sums;
  }

  std::vector<Category> categories;
  Dataset rest;
  /// Where each column of the rest lies in X.
  std::vector<Index> positions;
};

/// Sums the rest over the rows of each level of one category.
class LevelReader {
 public:
  LevelReader(const Split& split, Index own, const MomentsData& of_rest)
      : earlier_(std::span(split.categories).first(own)),
        own_(split.categories[own]),
        rest_(split.rest),
        of_rest_(of_rest) {}

  /// Also adds to `pairs` the product of each pair of columns, from this category and an
  /// earlier one.
  LevelSums read(Range rows, Symmetric& pairs, ThreadPool& pool) const {
    const auto cells = static_cast<double>(own_.levels() * of_rest_.mean.size());
    require_memory(4 * cells, text("The sums for ", own_.levels(), " levels"), "Use fewer columns");
    LevelSums sums({own_.first, own_.first + own_.levels()}, of_rest_);
    if (own_.is_interaction()) sums.squares = ExtendedVector(own_.levels());
    // Blocked summation keeps the rounding error of a long sum below the rank tolerance.
    const Index block_rows = std::max<Index>(4096, 16 * own_.levels());
    for (Index first = rows.begin; first < rows.end; first += block_rows) {
      const Range block{first, std::min(first + block_rows, rows.end)};
      sums.table.add(1.0, read_block(block, sums.squares, pairs, pool));
    }
    return sums;
  }

  /// Centres the products with earlier categories, whose means must be in place.
  void centre_pairs(const LevelSums& own, MomentsData& sums) const {
    for (const Category& other : earlier_) {
      for (Index l = 0; l < own_.levels(); ++l) {
        sums.xx.cells.add(Symmetric::start(own_.first + l) + other.first, other.levels(),
                          -own.weight(l), sums.mean.from(other.first));
      }
    }
  }

 private:
  [[nodiscard]] ExtendedVector read_block(Range rows, ExtendedVector& squares, Symmetric& pairs,
                                          ThreadPool& pool) const {
    const Index q = of_rest_.features();
    const Index width = of_rest_.mean.size() + 1;
    const Index stride = padded(q) + padded(rest_.targets() + 1);
    Array high(kPanelRows * stride);
    Array low(high.size());
    Array weights(kPanelRows);
    ExtendedVector table((own_.levels() + 1) * width);
    for (Index first = rows.begin; first < rows.end; first += kPanelRows) {
      pool.poll();
      const Range panel{first, std::min(first + kPanelRows, rows.end)};
      rest_.read_weights(panel, weights.data());
      if (q > 0) rest_.x().read_rows(panel, {0, q}, high.data(), stride);
      rest_.y().read_rows(panel, {0, rest_.targets()}, high.data() + q, stride);
      for (Index i = 0; i < panel.size(); ++i) shift(&high[i * stride], &low[i * stride]);
      rest_.each_remainder(panel, [&](Index i, Index j, double remainder) {
        const Index at = i * stride + j + q - rest_.features();  // past a column of zeros
        add_to(high[at], low[at], remainder);
      });
      for (Index i = 0; i < panel.size(); ++i) {
        if (weights[i] == 0) continue;
        const Index row = first + i;
        const Index level = own_.level(row);
        const ExtendedCells cells{&high[i * stride], &low[i * stride]};
        if (level == own_.levels() || own_.is_interaction()) {
          table.add(own_.levels() * width, width, weights[i], cells);
        }
        if (level == own_.levels()) continue;
        const Extended weighted = own_.times_cell(row, weights[i]);
        table.add(level * width, width, weighted, cells);
        if (own_.is_interaction()) {
          squares.set(level, squares[level] + own_.times_cell(row, weighted));
        }
        add_pairs(row, level, weighted, pairs);
      }
    }
    return table;
  }

  /// Turns a row of [rest y] into [rest - mean, y - mean, 1], exactly.
  void shift(double* high, double* low) const {
    const Array& mean = of_rest_.mean.high;
    for (Index j = 0; j < std::ssize(mean); ++j) {
      const Extended shifted = Extended::sum(high[j], -mean[j]);
      high[j] = shifted.high;
      low[j] = shifted.low;
    }
    high[mean.size()] = 1;
  }

  void add_pairs(Index row, Index level, Extended weighted, Symmetric& pairs) const {
    const Index i = own_.first + level;
    for (const Category& other : earlier_) {
      const Index m = other.level(row);
      if (m == other.levels()) continue;
      pairs.set(i, other.first + m, pairs(i, other.first + m) + other.times_cell(row, weighted));
    }
  }

  std::span<const Category> earlier_;
  const Category& own_;
  const Dataset& rest_;
  const MomentsData& of_rest_;
};

}  // namespace

const DenseView* largest_category(const Matrix& x) {
  if (x.dense() == nullptr) return nullptr;
  const DenseView& block = *std::ranges::max_element(x.dense()->blocks(), {}, levels_of);
  return levels_of(block) > 0 ? &block : nullptr;
}

std::optional<MomentsData> accumulate_by_level(const Dataset& data, Range rows, Precision precision,
                                               ThreadPool& pool) {
  const auto is_wide = [least = many_levels(precision, rows)](const DenseView& block) {
    return block.element == Element::indicator && block.cols >= least;
  };
  const MatrixView* x = data.x().dense();
  if (x == nullptr || std::ranges::none_of(x->blocks(), is_wide)) return std::nullopt;
  const Split split(data, is_wide);
  const MomentsData of_rest = split.moments_of_rest(rows, precision, pool);
  std::vector<Index> origins(data.features(), -1);
  for (Index j = 0; j < std::ssize(split.positions); ++j) origins[split.positions[j]] = j;
  MomentsData sums = of_rest.select(origins);
  if (sums.rows == 0) return sums;

  const Index count = std::ssize(split.categories);
  std::vector<LevelSums> each(count, {{}, of_rest});
  pool.run(count, [&](Index c, int /*worker*/) {
    each[c] = LevelReader(split, c, of_rest).read(rows, sums.xx, pool);
  });
  if (!std::ranges::all_of(each, &LevelSums::in_range)) return std::nullopt;  // to be refused
  for (Index c = 0; c < count; ++c) {
    each[c].write(of_rest, split.positions, sums);
    LevelReader(split, c, of_rest).centre_pairs(each[c], sums);
  }
  return sums;
}

std::shared_ptr<const LevelMoments> level_moments(const Dataset& data, Precision precision,
                                                  ThreadPool& pool) {
  const DenseView* largest = largest_category(data.x());
  const Split split(data, [&](const DenseView& block) { return &block == largest; });
  const Range rows{0, data.rows()};
  MomentsData of_rest = split.moments_of_rest(rows, precision, pool);
  require_observations(of_rest.rows);
  Symmetric no_pairs;
  LevelSums sums = LevelReader(split, 0, of_rest).read(rows, no_pairs, pool);
  return std::make_shared<LevelMoments>(std::move(of_rest), std::move(sums));
}

}  // namespace gramfit::detail

#include "effects/projection.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "data/computed.hpp"
#include "data/rounding.hpp"
#include "effects/connections.hpp"
#include "support/random.hpp"
#include "support/text.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kRowsPerBlock = 256;
/// About as many doubles as a core's own cache holds.
constexpr Index kCachedCells = 1 << 17;
/// The effects in the null space need only tell zero from about one.
constexpr double kNullTolerance = 1e-9;

/// Tasks have tables of their own for these levels. They share those of a sorted factor.
Index private_levels(const Design& design) {
  return design.is_sorted() ? design.levels_of(design.largest()).begin : design.levels();
}

/// Appends each column's cells if they are consecutive doubles, and otherwise null.
void find_in_place(const Matrix& matrix, std::vector<const double*>& columns) {
  if (matrix.dense() == nullptr) return columns.resize(columns.size() + matrix.cols());
  for (const DenseView& block : matrix.dense()->blocks()) {
    const bool plain =
        block.element == Element::f64 && block.row_stride == 1 && block.pieces.empty();
    for (Index j = 0; j < block.cols; ++j) {
      columns.push_back(plain ? static_cast<const double*>(block.data) + j * block.col_stride
                              : nullptr);
    }
  }
}

Range overlap(Range a, Range b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

}  // namespace

Projection::Projection(const Design& design, const Dataset& data, ThreadPool& pool)
    : design_(design),
      data_(data),
      pool_(pool),
      system_(design, pool),
      partial_(design.rows(), private_levels(design)),
      columns_(data_columns() + (design.factors() > 2 ? 1 : 0)) {
  Dataset::Sample sample = data.sample({0, data.rows()});
  shifts_ = std::move(sample.medians);
  sampled_spreads_ = std::move(sample.spreads);
  for (const Matrix* matrix : {&data.x(), &data.y()}) {
    const auto own = epsilon_of(*matrix, &shifts_[epsilon_.size()], data, {0, data.rows()});
    epsilon_.insert(epsilon_.end(), own.begin(), own.end());
    find_in_place(*matrix, in_place_);
  }
  const Index count = std::ssize(columns_);
  const Index lanes = level_kernels().lanes;
  require_memory(static_cast<double>(design.levels()) * static_cast<double>(count + 3 * lanes),
                 text("The effects of ", design.levels(), " levels on ", count, " columns"),
                 "Use fewer columns or levels");
  for (Index b = 0; b * lanes < count; ++b) {
    const Range own = piece(b, lanes, count);
    const auto width = std::bit_ceil<std::uint64_t>(std::max<Index>(own.size(), 2));
    bundles_.push_back({own, static_cast<Index>(width)});
  }
  if (count == data_columns()) return;
  Bundle& last = bundles_.back();
  last.high.resize(design.levels() * last.width);
  const Array random = random_vector(design.levels_of(design.largest()).begin, 0);
  for (Index level = 0; level < std::ssize(random); ++level) {
    last.high[level * last.width + last.columns.size() - 1] = random[level];
  }
}

void Projection::refine(double tolerance, Precision precision) {
  precision_ = precision;
  for (Bundle& bundle : bundles_) refine(bundle, tolerance, precision);
}

void Projection::refine(Bundle& bundle, double tolerance, Precision precision) {
  constexpr int kMostRounds = 12;
  const bool extended = precision == Precision::extended;
  const Index width = bundle.width;
  const Index size = design_.levels() * width;
  if (extended) {
    bundle.high.resize(size);
    bundle.low.resize(size);
  }
  Array sums(size);
  Lanes before;
  before.fill(std::numeric_limits<double>::infinity());
  for (int round = 0;; ++round) {
    Lanes squares = extended ? sum_extended_residuals(bundle, sums) : sum_residuals(bundle, sums);
    if (!std::exchange(bundle.described, true)) describe(bundle, squares, sums);
    Lanes effect_squares = {};
    if (!bundle.high.empty()) {
      level_kernels().dot(design_.levels(), width, bundle.high.data(), bundle.high.data(),
                          design_.masses().data(), effect_squares.data());
    }
    const LevelSystem::Reduced reduced = system_.reduce(width, sums.data());

    bool done = true;
    Lanes negligible = {};
    for (Index lane = 0; lane < bundle.columns.size(); ++lane) {
      Column& column = columns_[bundle.columns.begin + lane];
      const double noise = (extended ? kEpsilon * kEpsilon : kEpsilon) / 2 *
                           (column.size + std::sqrt(effect_squares[lane]));
      const double floor =
          bundle.columns.begin + lane < data_columns() ? noise : kNullTolerance * column.size;
      const double distance = std::sqrt(reduced.energy[lane]);
      column.length = std::sqrt(squares[lane]);
      column.error = std::min(distance, column.length) + noise;
      negligible[lane] = floor * floor;
      const double wanted = column.is_absorbed() ? std::max(tolerance * column.size, floor)
                                                 : std::max(tolerance * column.length, floor);
      done =
          done && (std::min(distance, column.length) <= 4 * wanted || distance > before[lane] / 2);
      before[lane] = distance;
    }
    if (done || round == kMostRounds) return;

    system_.solve(reduced, squares, negligible, tolerance);
    if (extended) {
      kernels().add_scaled_extended({bundle.high.data(), bundle.low.data()}, {1, 0},
                                    {sums.data(), nullptr}, size);
    } else if (bundle.high.empty()) {
      bundle.high = std::exchange(sums, Array(size));
    } else {
      add_scaled(bundle.high, 1, sums);
    }
  }
}

void Projection::describe(const Bundle& bundle, const Lanes& squares, const Array& sums) {
  const Range levels = design_.levels_of(design_.order().front());
  const double weight = design_.weight();
  for (Index lane = 0; lane < bundle.columns.size(); ++lane) {
    const Index j = bundle.columns.begin + lane;
    Column& column = columns_[j];
    column.size = std::sqrt(squares[lane]);
    if (j == data_columns()) return;
    double total = 0;
    bool varies = sampled_spreads_[j] != 0 && design_.singletons().empty();
    for (Index l = levels.begin; l < levels.end; ++l) {
      total += sums[l * bundle.width + lane];
      varies = varies || sums[l * bundle.width + lane] != 0;
    }
    const double offset = std::abs(shifts_[j]) * std::sqrt(weight);
    if (!(squares[lane] + offset * offset < kLargestSquare)) {
      data_.refuse_bad_cells(pool_);
      data_.refuse_magnitude(j, true);
    }
    if (squares[lane] < kSmallestSquare && varies) data_.refuse_magnitude(j, false);
    column.shift = shifts_[j];
    column.spread = std::sqrt(std::max(squares[lane] - total / weight * total, 0.0));
    column.rounding =
        kLastDigit * column.size + rounding_error(epsilon_[j]) * (column.size + offset);
  }
}

std::pair<const Matrix&, Index> Projection::source(Index column) const {
  if (column < data_.features()) return {data_.x(), column};
  return {data_.y(), column - data_.features()};
}

void Projection::pass(const Bundle& bundle, Range rows, Range cols, const MutableVectors& cells,
                      std::span<FactorTables> tables, double* squares) const {
  std::array<const double*, kPadding> given = {};
  std::array<double*, kPadding> out = {};
  Lanes shifts = {};
  for (Index j = cols.begin; j < cols.end;) {
    Index end = j + 1;
    if (in_place_[j] == nullptr) {  // neighbours are packed together, as row-major data needs
      while (end < cols.end && end != data_.features() && in_place_[end] == nullptr) ++end;
      const auto [matrix, own] = source(j);
      matrix.read_columns(rows, {own, own + end - j}, &shifts_[j - own],
                          cells.high + (j - cols.begin) * cells.stride, cells.stride);
    }
    for (; j < end; ++j) {
      const Index lane = j - bundle.columns.begin;
      given[lane] = out[lane] = cells.high + (j - cols.begin) * cells.stride;
      if (in_place_[j] == nullptr) continue;
      given[lane] = in_place_[j] + rows.begin;
      shifts[lane] = shifts_[j];
    }
  }
  for (Index f = 0; f < design_.factors(); ++f) {
    const Range levels = design_.levels_of(f);
    tables[f].codes = design_.factor(f).codes.data() + rows.begin;
    tables[f].effects = bundle.high.empty() ? nullptr : &bundle.high[levels.begin * bundle.width];
    tables[f].scattered = levels.size() * bundle.width > kCachedCells &&
                          (f != design_.largest() || !design_.is_sorted());
  }
  const double* weights = design_.weights() != nullptr ? design_.weights() + rows.begin : nullptr;
  level_kernels().pass_rows({bundle.width, rows.size(), given.data(), shifts.data(), weights,
                             tables.data(), design_.factors(), squares, out.data()});
}

Lanes Projection::sum_residuals(const Bundle& bundle, Array& sums) {
  const Index width = bundle.width;
  const Range cols = overlap(bundle.columns, {0, data_columns()});
  const auto [codes, groups] = design_.factor(design_.largest());
  const Index n = design_.rows();
  const Index tasks = partial_.tasks();
  // Where the rows are sorted, each task has whole levels of the largest factor.
  const auto first_level = [&, codes = codes, groups = groups](Index task) {
    if (task == 0 || task == tasks) return task == 0 ? 0 : groups;
    return std::clamp<Index>(codes[n * task / tasks], 0, groups);
  };
  const auto first_row = [&, codes = codes](Index task) -> Index {
    if (!design_.is_sorted()) return n * task / tasks;
    return std::ranges::lower_bound(codes, first_level(task)) - codes.begin();
  };
  std::vector<Lanes> squares(tasks);
  partial_.run(width, sums.data(), pool_, [&](Index task, double* own) {
    std::vector<FactorTables> tables(design_.factors());
    for (Index f = 0; f < design_.factors(); ++f) {
      const bool shared = f == design_.largest() && design_.is_sorted();
      double* table = (shared ? sums.data() : own) + design_.levels_of(f).begin * width;
      if (shared)
        std::fill(table + first_level(task) * width, table + first_level(task + 1) * width, 0.0);
      tables[f].sums = table;
    }
    VectorBuffer block(width, kRowsPerBlock);
    Lanes total = {};
    for (Index first = first_row(task), end = first_row(task + 1); first < end;) {
      const Range rows{first, std::min(first + kRowsPerBlock, end)};
      pass(bundle, rows, cols, block.out(), tables, total.data());
      if ((first ^ rows.end) >= kRowsForThreads) pool_.poll();
      first = rows.end;
    }
    squares[task] = total;
  });
  for (Index task = 1; task < tasks; ++task) {
    for (Index lane = 0; lane < width; ++lane) squares[0][lane] += squares[task][lane];
  }
  return squares[0];
}

void Projection::extended_residuals(Range rows, Index column, Pair<double*> out) const {
  std::fill_n(out.high, padded(rows.size()), 0.0);
  std::fill_n(out.low, padded(rows.size()), 0.0);
  const bool is_data = column < data_columns();
  if (is_data) {
    const auto [matrix, own] = source(column);
    matrix.read_columns(rows, {own, own + 1}, nullptr, out.high, 0);
    matrix.each_remainder(rows, {own, own + 1},
                          [&](Index i, Index /*j*/, double remainder) { out.low[i] = remainder; });
  }
  const Bundle& bundle = bundles_[column / level_kernels().lanes];
  const Index lane = column - bundle.columns.begin;
  for (Index i = 0; i < rows.size(); ++i) {
    Extended cell;
    if (design_.is_observed(rows.begin + i)) {
      cell = Extended(out.high[i], out.low[i]) - (is_data ? shifts_[column] : 0);
      for (Index f = 0; f < design_.factors(); ++f) {
        const Index at = design_.level(f, rows.begin + i) * bundle.width + lane;
        cell -= {bundle.high[at], bundle.low[at]};
      }
    }
    out.high[i] = cell.high;
    out.low[i] = cell.low;
  }
}

Lanes Projection::sum_extended_residuals(const Bundle& bundle, Array& sums) const {
  Lanes squares = {};
  std::ranges::fill(sums, 0.0);
  each_pass(bundle.columns.size(), 8 * design_.rows(), pool_, [&](Index lane) {
    std::vector<Extended> totals(design_.levels());
    VectorBuffer block(2, kRowsPerBlock);
    double square = 0;
    for (Index b = 0; b * kRowsPerBlock < design_.rows(); ++b) {
      pool_.poll();
      const Range rows = piece(b, kRowsPerBlock, design_.rows());
      extended_residuals(rows, bundle.columns.begin + lane, {block[0], block[1]});
      for (Index i = 0; i < rows.size(); ++i) {
        if (!design_.is_observed(rows.begin + i)) continue;
        Extended cell(block[0][i], block[1][i]);
        if (design_.weights() != nullptr) cell = cell * design_.weights()[rows.begin + i];
        square += cell.high * block[0][i];
        for (Index f = 0; f < design_.factors(); ++f)
          totals[design_.level(f, rows.begin + i)] += cell;
      }
    }
    squares[lane] = square;
    for (Index l = 0; l < design_.levels(); ++l) sums[l * bundle.width + lane] = totals[l].high;
  });
  return squares;
}

void Projection::compute(Range rows, Range cols, const MutableVectors& out) const {
  const auto vector = [&](double* first, Index j) { return first + (j - cols.begin) * out.stride; };
  if (precision_ == Precision::extended) {
    Array unused(padded(rows.size()));
    for (Index j = cols.begin; j < cols.end; ++j) {
      extended_residuals(
          rows, j, {vector(out.high, j), out.low != nullptr ? vector(out.low, j) : unused.data()});
    }
  } else {
    std::vector<FactorTables> tables(design_.factors());
    for (const Bundle& bundle : bundles_) {
      const Range own = overlap(cols, bundle.columns);
      if (own.size() <= 0) continue;
      pass(bundle, rows, own, {vector(out.high, own.begin), out.stride, own.size()}, tables,
           nullptr);
    }
  }
  for (Index j = cols.begin; j < cols.end; ++j) {
    if (!columns_[j].is_absorbed()) continue;
    std::fill_n(vector(out.high, j), rows.size(), 0.0);
    if (out.low != nullptr) std::fill_n(vector(out.low, j), rows.size(), 0.0);
  }
}

Dataset Projection::residuals() const {
  const auto matrix = [this](Index first, Index count) {
    return std::make_shared<ComputedMatrix>(
        design_.rows(), count, precision_,
        [this, first](Range rows, Range cols, const MutableVectors& out) {
          compute(rows, {first + cols.begin, first + cols.end}, out);
        });
  };
  std::shared_ptr<const Matrix> weights;
  if (design_.weights() != nullptr) {
    weights = std::make_shared<DenseMatrix>(gramfit::column(design_.weights(), design_.rows()));
  }
  return {matrix(0, data_.features()), matrix(data_.features(), data_.targets()), weights};
}

std::vector<double> Projection::effects(std::span<const double> combination, Index factor) const {
  std::vector<double> each(design_.levels());
  for (const Bundle& bundle : bundles_) {
    const Range cols = overlap(bundle.columns, {0, data_columns()});
    for (Index l = 0; l < design_.levels() && !bundle.high.empty(); ++l) {
      const double* own = &bundle.high[l * bundle.width];
      each[l] =
          std::inner_product(own, own + cols.size(), combination.begin() + cols.begin, each[l]);
    }
  }
  const double constant =
      dot({combination.data(), nullptr}, {shifts_.data(), nullptr}, data_columns()).high;
  const Range levels = design_.levels_of(factor);
  for (Index l = levels.begin; l < levels.end; ++l) each[l] += constant;
  return each;
}

std::vector<double> Projection::null_effects() const {
  std::vector<double> effects;
  if (design_.factors() > 2) {
    effects.resize(design_.levels());
    const Bundle& last = bundles_.back();
    for (Index l = 0; l < design_.levels(); ++l) {
      effects[l] = last.high[l * last.width + last.columns.size() - 1];
    }
  } else if (design_.factors() == 2) {
    const Index other = design_.order().front();
    Components components(design_, other);
    components.link_by(design_.largest());
    if (components.count() == 1) return effects;
    effects.resize(design_.levels());
    const Array random = random_vector(design_.factor(other).levels, 0);
    for (Index i = 0; i < design_.rows(); ++i) {
      if (!design_.is_observed(i)) continue;
      const double value = random[components.find(design_.factor(other).codes[i])];
      effects[design_.level(other, i)] = value;
      effects[design_.level(design_.largest(), i)] = -value;
    }
  }
  return effects;
}

}  // namespace gramfit::detail

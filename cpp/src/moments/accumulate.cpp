#include "moments/accumulate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "data/rounding.hpp"
#include "moments/lending.hpp"
#include "moments/levels.hpp"
#include "moments/sparse_gram.hpp"
#include "moments/target_groups.hpp"
#include "moments/zero_columns.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

/// Packs the vectors [1, X - shift, y - shift], each times the square root of the weights.
void pack_rows(const Dataset& data, const double* shift, Range rows, Panel& panel) {
  const Index p = data.features();
  const Index k = data.targets();
  const Index length = padded(rows.size());
  const MutableVectors roots = panel.slice(0, 1);
  const MutableVectors cells = panel.slice(1, p + k);
  const bool extended = roots.low != nullptr;
  const bool weighted = data.weights() != nullptr;

  if (weighted || std::exchange(panel.ones, rows.size()) != rows.size()) {
    data.read_weights(rows, roots.high);
  }
  const WeightTotals weight_totals = weighted
                                         ? kernels().sqrt_weights(roots.high, roots.low, length)
                                         : WeightTotals{rows.size(), 0};
  panel.weight_totals.positive += weight_totals.positive;
  panel.weight_totals.log_sum += weight_totals.log_sum;
  if (panel.loan != nullptr) return lend_rows(data, shift, rows, panel);

  // Double-double shifts afterwards, to keep the rounding error of the subtraction.
  data.x().read_columns(rows, {0, p}, extended ? nullptr : shift, cells.high, cells.stride);
  data.y().read_columns(rows, {0, k}, extended ? nullptr : shift + p, cells.high + p * cells.stride,
                        cells.stride);
  if (!extended && !weighted) return;
  const bool scaled = weighted || length > rows.size();  // keeps the padding zero
  const Vectors scale{scaled ? roots.high : nullptr, 0, 1, roots.low};
  const bool has_low = kernels().transform(
      cells, length, {.per_vector = extended ? shift : nullptr}, scale, data.skips_zero_weight());
  panel.has_low = extended && (has_low || weighted);
  if (!extended) return;
  data.each_remainder(rows, [&](Index i, Index j, double remainder) {
    const Index at = j * cells.stride + i;
    add_to(cells.high[at], cells.low[at],
           weighted ? Extended(roots.high[i], roots.low[i]) * remainder : remainder);
    panel.has_low |= cells.low[at] != 0;
  });
}

auto locator(const Dataset& data) {
  return [&data](Range rows, Index bytes, std::vector<const char*>& segments) {
    for (const Matrix* matrix : {data.weights(), &data.x(), &data.y()}) {
      if (matrix != nullptr) matrix->locate(rows, {0, matrix->cols()}, bytes, segments);
    }
  };
}

/// Takes out the first row and column, in place.
Symmetric without_first(Symmetric matrix) {
  --matrix.size;
  for (Array* cells : {&matrix.cells.high, &matrix.cells.low}) {
    for (Index j = 0; j < matrix.size; ++j)
      std::copy_n(cells->begin() + Symmetric::start(j + 1) + 1, j + 1,
                  cells->begin() + Symmetric::start(j));
    cells->resize(Symmetric::start(matrix.size));
  }
  return matrix;
}

/// The products of the vectors that `pack_rows` gives.
Gram shifted_products(const Dataset& data, Range rows, const std::vector<double>& shift,
                      Precision precision, ThreadPool& pool) {
  if (suits_sparse_gram(data)) return sparse_gram(data, rows, shift, pool);
  const auto pass = [&](const Dataset& part, const double* own_shift, bool among_shared) {
    const auto fill = [&](Range block, Panel& panel) { pack_rows(part, own_shift, block, panel); };
    const bool lends = is_worth_lending(part);
    const Index shared = 1 + part.features();
    return gram({shared + part.targets(), shared, rows, fill, locator(part), lends, among_shared},
                precision, pool);
  };
  return precision == Precision::standard ? by_target_groups(data, rows, shift, pass, pool)
                                          : pass(data, shift.data(), true);
}

/// Cross-products about a shift, and the sums of the shifted columns.
struct ShiftedMoments {
  ShiftedMoments(const Dataset& data, Range rows, const std::vector<double>& shift,
                 Precision precision, ThreadPool& pool)
      : sums(0, 0), totals(std::ssize(shift)) {
    const Index p = data.features();
    Gram products = shifted_products(data, rows, shift, precision, pool);
    const Extended weight = products.shared(0, 0);
    for (Index j = 0; j < p; ++j) totals.set(j, products.shared(j + 1, 0));
    sums = MomentsData(without_first(std::move(products.shared)), data.targets());
    sums.rows = products.weight_totals.positive;
    sums.log_weight = products.weight_totals.log_sum;
    sums.weight = weight;
    for (Index t = 0; t < data.targets(); ++t) {
      totals.set(p + t, products.others[t][0]);
      sums.xy[t].add(0, p, 1.0, products.others[t].from(1));
      sums.yy.set(t, products.others[t][p + 1]);
    }
    sums.mean = ExtendedVector(shift);
  }

  /// Of a column of [X y].
  [[nodiscard]] double squares(Index column) const { return sums.squares(column).high; }

  /// Whether centring would shrink some column's sum of squares by more than a factor of `ratio`.
  [[nodiscard]] bool cancels(double ratio) const {
    for (Index j = 0; j < totals.size(); ++j) {
      const double centred = squares(j) - totals.high[j] * (totals.high[j] / sums.weight.high);
      if (squares(j) > ratio * centred) return true;
    }
    return false;
  }

  /// The constant integer columns whose value no double, and so no shift, can equal.
  [[nodiscard]] std::vector<Index> inexact_constants() const {
    std::vector<Index> columns;
    for (Index j = 0; j < totals.size(); ++j) {
      if (!is_coarse(sums.mean.high[j])) continue;
      const Extended all = sums.squares(j);
      const Extended centred = all - totals[j] * (totals[j] / sums.weight);
      if (centred.high < 1e-26 * all.high) columns.push_back(j);
    }
    return columns;
  }

  void centre() {
    ExtendedVector offsets(totals.size());
    offsets.add(1.0 / sums.weight, totals);
    sums.add_outer(-1.0, totals, offsets);
    sums.mean.add(1.0, offsets);
    for (Index j = 0; j < totals.size(); ++j) {
      if (squares(j) >= 0) continue;
      j < sums.features() ? sums.xx.set(j, j, 0.0) : sums.yy.set(j - sums.features(), 0.0);
    }
  }

  MomentsData sums;
  ExtendedVector totals;
};

void check_magnitudes(const Dataset& data, const ShiftedMoments& pass,
                      const std::vector<double>& spreads, ThreadPool& pool) {
  const MomentsData& sums = pass.sums;
  for (Index j = 0; j < pass.totals.size(); ++j) {
    const double shift = sums.mean.high[j];
    if (pass.squares(j) + sums.weight.high * shift * shift < kLargestSquare) continue;
    data.refuse_bad_cells(pool);
    data.refuse_magnitude(j, true);
  }
  for (Index j = 0; j < pass.totals.size(); ++j) {
    if (pass.squares(j) >= kSmallestSquare) continue;
    // Squares that underflow must not pass for a constant column, whose products are all zero.
    if (pass.squares(j) > 0 || pass.totals.high[j] != 0 || spreads[j] != 0 ||
        (j < sums.features() && sums.xy[0].high[j] != 0)) {
      data.refuse_magnitude(j, false);
    }
  }
}

/// Of a column's first rows: the weighted sum of squares, without the cells of greatest magnitude.
double lesser_squares(const Dataset& data, Index column, Range rows) {
  std::array<double, 256> cells{};
  std::array<double, 256> weights{};
  const Range first{rows.begin, std::min<Index>(rows.end, rows.begin + std::ssize(cells))};
  data.x().read_columns(first, {column, column + 1}, nullptr, cells.data(), 0);
  data.read_weights(first, weights.data());
  double largest = 0;
  for (Index i = 0; i < first.size(); ++i) {
    if (weights[i] != 0) largest = std::max(largest, std::abs(cells[i]));
  }
  double sum = 0;
  for (Index i = 0; i < first.size(); ++i) {
    if (std::abs(cells[i]) < largest) sum += weights[i] * cells[i] * cells[i];
  }
  return sum;
}

/// Lowers the epsilon of each single-precision column whose length is nearly all in one huge value.
void discount_sentinels(const Dataset& data, Range rows, const std::vector<double>& medians,
                        MomentsData& sums) {
  for (Index j = 0; j < sums.features(); ++j) {
    const double typical = sums.weight.high * medians[j] * medians[j];
    if (sums.epsilon[j] <= kEpsilon || typical == 0 || sums.xx(j, j).high < 1e4 * typical) continue;
    // A median near zero is usually chance, which a few rows show.
    const double squares = sums.xx(j, j).high + sums.weight.high * std::pow(sums.mean.high[j], 2);
    if (lesser_squares(data, j, rows) > 2e-6 * squares) continue;
    sums.epsilon[j] =
        std::max(sums.epsilon[j] * fraction_without_sentinel(data, j, rows), kLastDigit);
  }
}

}  // namespace

double accumulation_memory(const Dataset& data, Precision precision, ThreadPool& pool) {
  const Index shared = data.features() + 1;
  const int workers = pool.workers(data.rows() / 256);
  const double sums = static_cast<double>(shared) * static_cast<double>(shared + data.targets());
  return gram_memory(shared + data.targets(), shared, precision, workers) + sums;
}

MomentsData accumulate(const Dataset& data, Range rows, Precision precision, ThreadPool& pool) {
  require_memory(accumulation_memory(data, precision, pool),
                 text("The cross-products of ", data.features(), " columns"),
                 "Use fewer columns, or a model with the solver 'gd', which does without them");
  if (auto sums = accumulate_by_level(data, rows, precision, pool)) return *std::move(sums);
  if (suits_sparse_gram(data)) precision = Precision::extended;
  const Dataset::Sample sample = data.sample(rows);
  if (auto sums = accumulate_without_zero_columns(data, rows, sample, precision, pool))
    return *std::move(sums);
  std::vector<double> shift = sample.medians;
  for (Index j = 0; precision == Precision::extended && j < std::ssize(shift); ++j)
    shift[j] = exact_shift(shift[j], sample.spreads[j] / 3);
  for (bool guessed = true;; guessed = false) {
    ShiftedMoments pass(data, rows, shift, precision, pool);
    check_magnitudes(data, pass, sample.spreads, pool);
    if (pass.sums.rows == 0) return std::move(pass.sums);
    const bool standard = precision == Precision::standard;
    const bool cancels = pass.cancels(standard ? 32 : 64);
    if (cancels && standard && !guessed && std::ranges::any_of(shift, is_coarse)) {
      return accumulate(data, rows, Precision::extended, pool);  // no double is a better shift
    }
    const std::vector<Index> constants = cancels ? pass.inexact_constants() : std::vector<Index>();
    pass.centre();
    if (!cancels || !guessed) {
      for (const Index j : constants) pass.sums.make_constant(j);
      const double* means = pass.sums.mean.high.data();
      pass.sums.epsilon = epsilon_of(data.x(), means, data, rows);
      pass.sums.target_epsilon = epsilon_of(data.y(), means + data.features(), data, rows);
      discount_sentinels(data, rows, sample.medians, pass.sums);
      return std::move(pass.sums);
    }
    // The sample medians were a poor shift, as under very uneven weights. Repeat about the means.
    for (Index j = 0; j < std::ssize(shift); ++j) {
      const double mean = pass.sums.mean.high[j];
      shift[j] = pass.sums.weight.high * mean * mean > pass.squares(j) ? mean : 0;
    }
  }
}

std::vector<double> residual_squares(const Dataset& data, Range rows, const MomentsData& sums,
                                     std::span<const ExtendedVector> coefs, ThreadPool& pool) {
  const Index p = data.features();
  const Index k = data.targets();
  const double* mean = sums.mean.high.data();
  Array negated(k * p);
  for (Index t = 0; t < k; ++t) {
    std::ranges::transform(coefs[t].high, &negated[t * p], std::negate{});
  }
  // The vectors are [1, r], each times the square root of the weights.
  const auto fill = [&](Range block, Panel& panel) {
    const MutableVectors residuals = panel.slice(1, k);
    const Index length = padded(block.size());
    data.y().read_columns(block, {0, k}, mean + p, residuals.high, residuals.stride);
    data.x().multiply(block, {0, p}, mean, {negated.data(), p, k}, residuals);
    data.read_weights(block, panel.vectors.high);
    if (data.weights() == nullptr) return;
    kernels().sqrt_weights(panel.vectors.high, nullptr, length);
    kernels().transform(residuals, length, {}, {panel.vectors.high, 0, 1}, true);
  };
  const Gram products = gram({1 + k, 1, rows, fill, nullptr}, Precision::standard, pool);
  std::vector<double> squares;
  squares.reserve(products.others.size());
  for (const ExtendedVector& vector : products.others) {
    squares.push_back((vector[1] - vector[0] * (vector[0] / sums.weight)).high);
  }
  return squares;
}

}  // namespace gramfit::detail

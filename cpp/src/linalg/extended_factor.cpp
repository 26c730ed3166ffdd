#include <algorithm>
#include <array>
#include <cmath>

#include "linalg/factor.hpp"
#include "linalg/null_space.hpp"
#include "support/random.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {
namespace {

/// Double-double products resolve a column's remainder to about this fraction of its length.
constexpr double kResolution = 1e-14;
/// However coarse the cells, a column with more than this fraction left over is its own column.
constexpr double kIndependent = 1e-3;
/// The noise in a remainder is first estimated from this many random errors. The chance that the
/// estimate is too low by the margin is below 1e-20.
constexpr Index kTrials = 8;
constexpr double kMargin = 1000;

struct ExtendedRows {
  ExtendedRows(Index count, Index length) : high(count, length), low(count, length) {}

  [[nodiscard]] ExtendedCells from(Index i, Index j) const { return {high[i] + j, low[i] + j}; }
  Extended operator()(Index i, Index j) const { return {high[i][j], low[i][j]}; }
  [[nodiscard]] Vectors vectors(Range rows) const {
    return {high[rows.begin], high.stride(), rows.size(), low[rows.begin]};
  }

  VectorBuffer high;
  VectorBuffer low;
};

/// Holds L, with L L' the scaled system. In L, the column of a column that is left out is zero.
class ExtendedFactor final : public Factor {
 public:
  ExtendedFactor(const System& system, ThreadPool& pool)
      : Factor(system),
        noise_(size()),
        lower_(size(), size()),
        inverse_pivots_(size()),
        remainders_(size()),
        trials_(kTrials, size()) {
    choose_scales(system);
    ExtendedRows panel(std::min(kBlock, size()), size());
    for (Index b = 0; b * kBlock < size(); ++b) {
      const Range block = piece(b, kBlock, size());
      load(system, block, panel, pool);
      eliminate(block, panel);
      pool.poll();
    }
    find_null_space(system.products.size, pool);
  }

  [[nodiscard]] ExtendedVector solve(const ExtendedVector& right) const override {
    ExtendedVector x(size());
    for (Index j = 0; j < size(); ++j) {
      const Extended known = dot(lower_.from(j, 0), x.from(0), j);
      x.set(j, (scaled(right[columns_[j]], j) - known) * inverse_pivots_[j]);
    }
    back_substitute(x, size(), 0);
    return in_own_units(x, right.size());
  }

  void remove_null_part(ExtendedVector& vector) const override {
    ExtendedVector part = collinear_part(vector);
    null_space_.remove_from(part);
    for (Index k = 0; k < part.size(); ++k) vector.set(collinear_[k], part[k]);
  }

  [[nodiscard]] Remainder remainder(Index column) const override {
    const Index j = position(column);
    const ExtendedVector x = combination(j, kept(j) ? inverse_pivots_[j] : 1.0, 0);
    return {in_own_units(x, column + 1), kept(j) ? 1 : remainders_[j], kept(j)};
  }

  [[nodiscard]] double deviation(Index column) const override {
    return scaled_deviation(position(column)) * scale_[position(column)];
  }

 private:
  static constexpr Index kBlock = 24;

  [[nodiscard]] bool kept(Index j) const { return inverse_pivots_.high[j] != 0; }
  /// The scales are powers of two, so this is exact.
  [[nodiscard]] Extended scaled(Extended value, Index j) const {
    return {value.high * scale_[j], value.low * scale_[j]};
  }

  [[nodiscard]] ExtendedVector in_own_units(const ExtendedVector& x, Index length) const {
    ExtendedVector result(length);
    for (Index j = 0; j < x.size(); ++j) result.set(columns_[j], scaled(x[j], j));
    return result;
  }

  [[nodiscard]] ExtendedVector collinear_part(const ExtendedVector& vector) const {
    ExtendedVector part(std::ssize(collinear_));
    for (Index k = 0; k < part.size(); ++k) part.set(k, vector[collinear_[k]]);
    return part;
  }

  void choose_scales(const System& system) {
    const Array random = random_vector(kTrials * size(), 0);
    for (Index j = 0; j < size(); ++j) {
      const Index own = columns_[j];
      scale_[j] =
          std::ldexp(1.0, -std::ilogb(system.products(own, own).high + system.ridge[own]) / 2);
      // A penalty settles a direction that the data leaves open, so it is never noise.
      const double rounding = system.ridge[own] > 0 ? 0 : system.rounding[own];
      noise_[j] = std::min(rounding * scale_[j], kIndependent) + kResolution;
      for (Index t = 0; t < kTrials; ++t) trials_[t][j] = noise_[j] * random[j * kTrials + t];
    }
  }

  /// Writes to the panel, negated, what the earlier blocks leave of this block's columns.
  void load(const System& system, Range block, ExtendedRows& panel, ThreadPool& pool) const {
    const Vectors pivots = lower_.vectors(block);
    std::array<double, kBlock * kPadding> pivot_norms{};
    kernels().lane_norms(pivots, block.begin, pivot_norms.data());
    const Index height = kBlock * ceil_div(4000, block.begin + kBlock);
    pool.split(size() - block.begin, height, [&](Range part) {
      const Range rows{block.begin + part.begin, block.begin + part.end};
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = block.begin; j < block.end; ++j) {
          Extended cell = system.products(columns_[i], columns_[j]);
          if (i == j) cell += system.ridge[columns_[j]];
          cell = scaled(scaled(cell, i), j);
          panel.high[j - block.begin][i] = -cell.high;
          panel.low[j - block.begin][i] = -cell.low;
        }
      }
      if (block.begin == 0) return;
      Array norms(rows.size() * kPadding);
      kernels().lane_norms(lower_.vectors(rows), block.begin, norms.data());
      const MutableVectors out{panel.high[0] + rows.begin, panel.high.stride(), block.size(),
                               panel.low[0] + rows.begin};
      kernels().multiply({pivots, lower_.vectors(rows), block.begin, out, false, pivot_norms.data(),
                          norms.data()});
    });
  }

  /// Turns the panel into the block's columns of L.
  void eliminate(Range block, ExtendedRows& panel) {
    ExtendedVector column(size());
    for (Index j = block.begin; j < block.end; ++j) {
      const Index own = j - block.begin;
      const Index length = size() - j;
      const Pair<double*> cells{panel.high[own] + j, panel.low[own] + j};
      for (Index k = 0; k < own; ++k) {
        const Extended factor = panel(k, j);
        lower_.high[j][block.begin + k] = factor.high;
        lower_.low[j][block.begin + k] = factor.low;
        if (factor.high == 0) continue;
        kernels().add_scaled_extended(cells, {factor.high, factor.low}, panel.from(k, j), length);
      }
      const Extended remainder = *cells.high < 0 ? sqrt(-panel(own, j)) : 0.0;
      if (is_independent(j, remainder.high)) {
        inverse_pivots_.set(j, 1.0 / remainder);
        ++rank_;
      }
      for (Index t = 0; t < kTrials; ++t) trials_[t][j] *= inverse_pivots_.high[j];
      std::fill_n(column.high.begin(), length, 0.0);
      std::fill_n(column.low.begin(), length, 0.0);
      column.add(0, length, -inverse_pivots_[j], panel.from(own, j));
      std::copy_n(column.high.begin(), length, cells.high);
      std::copy_n(column.low.begin(), length, cells.low);
    }
    for (Index i = block.end; i < size(); ++i) {
      for (Index k = 0; k < block.size(); ++k) {
        lower_.high[i][block.begin + k] = panel.high[k][i];
        lower_.low[i][block.begin + k] = panel.low[k][i];
      }
    }
  }

  /// The length of the rounding error in a combination of columns.
  [[nodiscard]] double noise_in(const Array& combination) const {
    double squares = 0;
    for (Index k = 0; k < std::ssize(combination); ++k) {
      squares += combination[k] * noise_[k] * combination[k] * noise_[k];
    }
    return std::sqrt(squares);
  }

  /// Whether what earlier columns leave of column j exceeds the noise in forming that remainder.
  bool is_independent(Index j, double remainder) {
    remainders_[j] = remainder;
    double squares = 0;
    for (Index t = 0; t < kTrials; ++t) {
      trials_[t][j] -= kernels().dot(lower_.high[j], trials_[t], j);
      squares += trials_[t][j] * trials_[t][j];
    }
    if (remainder > std::min(kMargin * std::sqrt(squares), kIndependent)) return true;
    if (remainder <= kResolution) return false;
    Array x(lower_.high[j], lower_.high[j] + j);
    for (Index k = j - 1; k >= 0; --k) {
      x[k] *= inverse_pivots_.high[k];
      kernels().add_scaled(x.data(), -x[k], lower_.high[k], k);
    }
    x.push_back(1);
    if (remainder > noise_in(x)) return true;
    if (remainder > kResolution * std::sqrt(dot(x, x))) exactly_dependent_ = false;
    return false;
  }

  /// x := inverse(L') x for the first `count` unknowns. What is `negligible` is taken for zero.
  void back_substitute(ExtendedVector& x, Index count, double negligible) const {
    for (Index k = count - 1; k >= 0; --k) {
      x.set(k, std::abs(x.high[k]) <= negligible ? 0.0 : x[k] * inverse_pivots_[k]);
      if (x.high[k] != 0) x.add(0, k, -x[k], lower_.from(k, 0));
    }
  }

  /// A multiple of column j, less its projection on the earlier ones.
  [[nodiscard]] ExtendedVector combination(Index j, Extended multiple, double negligible) const {
    ExtendedVector x(j + 1);
    x.set(j, multiple);
    x.add(0, j, -multiple, lower_.from(j, 0));
    back_substitute(x, j, negligible);
    return x;
  }

  /// The length of a combination of the first few scaled columns.
  [[nodiscard]] double image_length(const Array& combination) const {
    Array image(combination.size());
    for (Index k = 0; k < std::ssize(image); ++k) {
      if (combination[k] == 0) continue;
      kernels().add_scaled(image.data(), combination[k], lower_.high[k], k);
      image[k] += combination[k] * remainders_[k];
    }
    return std::sqrt(dot(image, image));
  }

  /// The root of a diagonal cell of the inverse of the kept columns' scaled system.
  [[nodiscard]] double scaled_deviation(Index k) const {
    Array x(size() - k);
    for (Index i = k; i < size(); ++i) {
      const double known = kernels().dot(lower_.high[i] + k, x.data(), i - k);
      x[i - k] = ((i == k ? 1 : 0) - known) * inverse_pivots_.high[i];
    }
    return std::sqrt(dot(x, x));
  }

  /// A term no larger than its own uncertainty is rounding, which unlike units would magnify.
  void drop_rounding(std::span<ExtendedVector> null_vectors, ThreadPool& pool) const {
    // A deviation is worked out only where its bounds leave a term in doubt.
    constexpr double kLeast = 0.5;
    double greatest = 0;
    for (Index t = 0; t < kTrials; ++t) greatest += kernels().dot(trials_[t], trials_[t], size());
    greatest = kMargin * std::sqrt(greatest) / kResolution;
    std::vector<double> limits;
    std::vector<bool> in_doubt(size());
    for (const ExtendedVector& x : null_vectors) {
      const double residue =
          remainders_[x.size() - 1] + kResolution * std::sqrt(dot(x.high, x.high));
      const double limit = limits.emplace_back(4 * std::min(noise_in(x.high), residue));
      for (Index k = 0; k + 1 < x.size(); ++k) {
        const double term = std::abs(x.high[k]);
        if (term > limit * kLeast && term <= limit * greatest) in_doubt[k] = true;
      }
    }
    std::vector<double> deviations(size(), kLeast);
    pool.split(size(), ceil_div(20'000'000, size() * size()), [&](Range part) {
      for (Index k = part.begin; k < part.end; ++k) {
        if (in_doubt[k]) deviations[k] = scaled_deviation(k);
      }
    });
    for (Index d = 0; ExtendedVector& x : null_vectors) {
      const double limit = limits[d++];
      Array doubtful(x.size() - 1);
      for (Index k = 0; k < std::ssize(doubtful); ++k) {
        if (std::abs(x.high[k]) <= limit * deviations[k]) doubtful[k] = x.high[k];
      }
      if (image_length(doubtful) > limit * std::sqrt(static_cast<double>(doubtful.size())))
        continue;
      for (Index k = 0; k < std::ssize(doubtful); ++k) {
        if (doubtful[k] != 0) x.set(k, 0.0);
      }
    }
  }

  void find_null_space(Index length, ThreadPool& pool) {
    // Far below any term's uncertainty. Passing over such terms makes a short dependence cheap.
    constexpr double kNegligible = 1e-24;
    std::vector<Index> dependent;
    for (Index j = 0; j < size(); ++j) {
      if (!kept(j)) dependent.push_back(j);
    }
    if (dependent.empty()) return;
    std::vector<ExtendedVector> vectors(dependent.size());
    pool.split(std::ssize(dependent), ceil_div(1'000'000, size() * size()), [&](Range part) {
      for (Index d = part.begin; d < part.end; ++d)
        vectors[d] = combination(dependent[d], 1.0, kNegligible);
    });
    drop_rounding(vectors, pool);
    std::vector<bool> involved(length);
    for (ExtendedVector& vector : vectors) {
      vector = in_own_units(vector, length);
      dependences_.push_back(vector.high);
      for (Index j = 0; j < length; ++j) involved[j] = involved[j] || vector.high[j] != 0;
    }
    for (Index j = 0; j < length; ++j) {
      if (involved[j]) collinear_.push_back(j);
    }
    for (ExtendedVector& vector : vectors) vector = collinear_part(vector);
    null_space_ = NullSpace(std::move(vectors), pool);
  }

  std::vector<double> noise_;
  /// Without its diagonal.
  ExtendedRows lower_;
  /// Zero for a column that is left out.
  ExtendedVector inverse_pivots_;
  /// The length of what earlier columns leave of each.
  std::vector<double> remainders_;
  /// Random errors of the size of `noise_`, times inverse(L).
  VectorBuffer trials_;
  /// Over the collinear columns.
  NullSpace null_space_;
};

}  // namespace

std::unique_ptr<Factor> Factor::extended(const System& system, ThreadPool& pool) {
  return std::make_unique<ExtendedFactor>(system, pool);
}

}  // namespace gramfit::detail

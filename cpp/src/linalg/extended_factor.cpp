#include <algorithm>
#include <cmath>

#include "linalg/factor.hpp"

namespace gramfit::detail {
namespace {

/// Double-double products resolve a column's remainder to about this fraction of its length.
constexpr double kResolution = 1e-14;
/// However coarse the cells, a column with more than this fraction left over is its own column.
constexpr double kIndependent = 1e-3;

/// Holds U, with U'U the scaled system, row by row from the diagonal. The row of a column that is
/// left out is zero.
class ExtendedFactor final : public Factor {
 public:
  ExtendedFactor(const System& system, ThreadPool& pool)
      : size_(system.products.size),
        scale_(size_),
        noise_(size_),
        upper_(Symmetric::start(size_)),
        remainders_(size_),
        variance_(size_) {
    load(system);
    std::vector<Index> dependent;
    for (Index b = 0; b * kBlock < size_; ++b) {
      const Range block = piece(b, kBlock, size_);
      // Each finished row is read once for several rows of the block, while it is in cache.
      pool.split(block.size(), size_ >= 200 ? kBlock / 4 : kBlock, [&](Range part) {
        eliminate({0, block.begin}, {block.begin + part.begin, block.begin + part.end});
      });
      for (Index j = block.begin; j < block.end; ++j) {
        eliminate({block.begin, j}, {j, j + 1});
        if (!finish_row(j) && !system.constant[j]) dependent.push_back(j);
      }
      pool.poll();
    }
    find_null_space(dependent, pool);
  }

  [[nodiscard]] ExtendedVector solve(const ExtendedVector& right) const override {
    ExtendedVector x(size_);
    for (Index j = 0; j < size_; ++j) x.set(j, right[j] * scale_[j]);
    for (Index j = 0; j < size_; ++j) {
      x.set(j, kept(j) ? x[j] / upper_[at(j, j)] : 0.0);
      x.add(j + 1, size_ - j - 1, -x[j], upper_.from(at(j, j + 1)));
    }
    back_substitute(x, size_);
    for (Index j = 0; j < size_; ++j) x.set(j, x[j] * scale_[j]);
    return x;
  }

  void remove_null_part(ExtendedVector& vector) const override {
    for (const ExtendedVector& unit : null_) vector.add(-dot(unit, vector), unit);
  }

  [[nodiscard]] Remainder remainder(Index column) const override {
    ExtendedVector x(column + 1);
    x.set(column, kept(column) ? 1.0 / upper_[at(column, column)] : 1.0);
    back_substitute(x, column);
    for (Index j = 0; j <= column; ++j) x.set(j, x[j] * scale_[j]);
    return {std::move(x), kept(column) ? 1 : remainders_[column], kept(column)};
  }

 private:
  static constexpr Index kBlock = 16;

  [[nodiscard]] Index at(Index i, Index j) const { return i * size_ - i * (i - 1) / 2 + (j - i); }
  [[nodiscard]] bool kept(Index j) const { return upper_.high[at(j, j)] != 0; }

  void load(const System& system) {
    for (Index j = 0; j < size_; ++j) {
      if (system.constant[j]) continue;
      const Extended diagonal = system.products(j, j) + system.ridge[j];
      scale_[j] = std::ldexp(1.0, -std::ilogb(diagonal.high) / 2);  // a power of two is exact
      // A penalty settles a direction that the data leaves open, so it is never noise.
      const double rounding = system.ridge[j] > 0 ? 0 : system.rounding[j];
      noise_[j] = std::min(rounding * scale_[j], kIndependent) + kResolution;
      for (Index i = 0; i <= j; ++i) {
        const Extended cell = i < j ? system.products(j, i) : diagonal;
        upper_.set(at(i, j), {cell.high * scale_[i] * scale_[j], cell.low * scale_[i] * scale_[j]});
      }
    }
  }

  void eliminate(Range finished, Range rows) {
    for (Index k = finished.begin; k < finished.end; ++k) {
      for (Index j = rows.begin; j < rows.end; ++j) {
        const Extended factor = upper_[at(k, j)];
        if (factor.high != 0) upper_.add(at(j, j), size_ - j, -factor, upper_.from(at(k, j)));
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

  /// Keeps column j if what earlier columns leave of it exceeds the noise in forming that
  /// remainder.
  bool finish_row(Index j) {
    const Extended remainder = upper_.high[at(j, j)] > 0 ? sqrt(upper_[at(j, j)]) : 0.0;
    remainders_[j] = remainder.high;
    Array combination(j + 1);
    combination[j] = 1;
    for (Index k = j - 1; k >= 0; --k) {
      const double* row = &upper_.high[at(k, k)];
      if (kept(k)) combination[k] = -kernels().dot(row + 1, &combination[k + 1], j - k) / row[0];
    }
    const bool independent = remainder.high > std::min(noise_in(combination), kIndependent);
    const Extended factor = independent ? 1.0 / remainder : 0.0;
    ExtendedVector row(size_ - j);
    row.add(0, row.size(), factor, upper_.from(at(j, j)));
    std::ranges::copy(row.high, &upper_.high[at(j, j)]);
    std::ranges::copy(row.low, &upper_.low[at(j, j)]);
    for (Index k = 0; k <= j; ++k) variance_[k] += std::pow(combination[k] * factor.high, 2);
    rank_ += independent ? 1 : 0;
    if (!independent && remainder.high > kResolution * std::sqrt(dot(combination, combination)))
      exactly_dependent_ = false;
    return independent;
  }

  /// Solves for the first `count` unknowns, given the rest. `x` may omit zeros at its end.
  void back_substitute(ExtendedVector& x, Index count) const {
    for (Index j = count - 1; j >= 0; --j) {
      if (!kept(j)) continue;
      const Extended known = dot(upper_.from(at(j, j + 1)), x.from(j + 1), x.size() - j - 1);
      x.set(j, (x[j] - known) / upper_[at(j, j)]);
    }
  }

  /// The combination, in the original units, of column j and earlier ones that comes to zero.
  [[nodiscard]] ExtendedVector null_vector(Index j) const {
    ExtendedVector vector(size_);
    vector.set(j, 1.0);
    back_substitute(vector, j);
    // A term no larger than its own uncertainty is rounding, which unlike units would magnify.
    const double length = std::sqrt(dot(vector, vector).high);
    const double noise = std::min(noise_in(vector.high), remainders_[j] + kResolution * length);
    Array doubtful(j);
    for (Index k = 0; k < j; ++k) {
      const double term = vector.high[k];
      if (std::abs(term) <= 4 * noise * std::sqrt(variance_[k])) doubtful[k] = term;
    }
    const bool removable = image_length(doubtful) <= 4 * noise * std::sqrt(static_cast<double>(j));
    for (Index k = 0; k <= j; ++k) {
      vector.set(k, removable && k < j && doubtful[k] != 0 ? 0.0 : vector[k] * scale_[k]);
    }
    return vector;
  }

  /// The length of a combination of the first few scaled columns.
  [[nodiscard]] double image_length(const Array& combination) const {
    const Index count = std::ssize(combination);
    double squares = 0;
    for (Index k = 0; k < count; ++k) {
      if (!kept(k)) continue;
      squares += std::pow(kernels().dot(&upper_.high[at(k, k)], &combination[k], count - k), 2);
    }
    return std::sqrt(squares);
  }

  void find_null_space(const std::vector<Index>& dependent, ThreadPool& pool) {
    const Index count = std::ssize(dependent);
    if (count == 0) return;
    null_.resize(count);
    pool.split(count, ceil_div(1'000'000, size_ * size_), [&](Range part) {
      for (Index d = part.begin; d < part.end; ++d) null_[d] = null_vector(dependent[d]);
    });
    for (Index j = 0; j < size_; ++j) {
      const auto involves = [j](const ExtendedVector& vector) { return vector.high[j] != 0; };
      if (std::ranges::any_of(null_, involves)) collinear_.push_back(j);
    }
    for (const ExtendedVector& vector : null_) dependences_.push_back(vector.high);
    // Modified Gram-Schmidt. Null vector d ends at its own dependent column.
    for (Index d = 0; d < count; ++d) {
      const Index length = dependent[d] + 1;
      ExtendedVector unit(size_);
      unit.add(1.0 / sqrt(dot(null_[d], null_[d])), null_[d]);
      null_[d] = unit;
      pool.split(count - d - 1, ceil_div(50'000, length), [&](Range later) {
        for (Index e = d + 1 + later.begin; e < d + 1 + later.end; ++e) {
          null_[e].add(0, length, -dot(unit.from(0), null_[e].from(0), length), unit.from(0));
        }
      });
      pool.poll();
    }
  }

  Index size_;
  std::vector<double> scale_;
  std::vector<double> noise_;
  ExtendedVector upper_;
  /// The length of what earlier columns leave of each.
  std::vector<double> remainders_;
  /// The diagonal of the inverse of the kept columns' scaled system.
  std::vector<double> variance_;
  /// An orthonormal basis of the null space.
  std::vector<ExtendedVector> null_;
};

}  // namespace

std::unique_ptr<Factor> Factor::extended(const System& system, ThreadPool& pool) {
  return std::make_unique<ExtendedFactor>(system, pool);
}

}  // namespace gramfit::detail

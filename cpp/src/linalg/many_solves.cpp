#include "linalg/many_solves.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "linalg/cholesky.hpp"

namespace gramfit::detail {
namespace {

/// Padded vectors of one length.
struct VectorBlock {
  VectorBlock(Index count, Index length)
      : count(count), stride(vector_stride(length)), cells(count * stride) {}

  double* operator[](Index i) { return &cells[i * stride]; }
  [[nodiscard]] Vectors read() const { return {cells.data(), stride, count}; }
  MutableVectors write() { return {cells.data(), stride, count}; }
  MutableVectors cleared() {
    std::ranges::fill(cells, 0.0);
    return write();
  }

  Index count;
  Index stride;
  Array cells;
};

/// The system is scaled to a diagonal near one by powers of two, which is exact.
class ScaledInverse {
 public:
  explicit ScaledInverse(const System& system)
      : size_(system.products.size),
        scale_(size_),
        high_(size_, size_),
        low_(size_, size_),
        inverse_(size_, size_),
        norms_(size_ * kPadding) {
    for (Index i = 0; i < size_; ++i) {
      const Extended diagonal = system.products(i, i) + system.ridge[i];
      if (!system.constant[i]) scale_[i] = std::ldexp(1.0, -std::ilogb(diagonal.high) / 2);
      const ExtendedCells row = system.products.row(i);
      for (Index j = 0; j < i; ++j) {
        high_[i][j] = high_[j][i] = -row.high[j] * scale_[i] * scale_[j];
        low_[i][j] = low_[j][i] = -row.low[j] * scale_[i] * scale_[j];
      }
      high_[i][i] = system.constant[i] ? -1 : -diagonal.high * scale_[i] * scale_[i];
      low_[i][i] = -diagonal.low * scale_[i] * scale_[i];
    }
    kernels().lane_norms(high_.read(), padded(size_), norms_.data());
  }

  bool invert(ThreadPool& pool) {
    Cholesky cholesky(size_);
    for (Index i = 0; i < size_; ++i) {
      std::transform(high_[i], high_[i] + i + 1, cholesky.row(i), std::negate{});
    }
    if (!cholesky.factor(kLeastPivot, pool)) return false;
    // The rows of `roots` are the columns of the factor's inverse, which start with zeros.
    VectorBlock roots(size_, size_);
    const Index per_task = ceil_div(400'000, size_ * size_ + 1);
    pool.split(size_, per_task, [&](Range columns) {
      const auto dot = kernels().dot;
      for (Index i = columns.begin; i < size_; ++i) {
        const double* row = cholesky.row(i);
        for (Index j = columns.begin; j < std::min(columns.end, i + 1); ++j) {
          const Index first = j / kPadding * kPadding;
          roots[j][i] = ((i == j ? 1 : 0) - dot(row + first, roots[j] + first, i - first)) / row[i];
        }
      }
    });
    pool.split(size_, kBatch, [&](Range rows) {
      const Index first = rows.begin;
      kernels().multiply({{roots[first] + first, roots.stride, rows.size()},
                          {roots[0] + first, roots.stride, size_},
                          padded(size_) - first,
                          {inverse_[first], inverse_.stride, rows.size()}});
    });
    return true;
  }

  /// Iterative refinement. False if it converges too slowly for any of them.
  bool solve(std::span<const ExtendedVector> rights, std::span<ExtendedVector> solutions) const {
    const Index count = std::ssize(rights);
    const Index length = padded(size_);
    VectorBlock high(count, size_);  // of the residuals
    VectorBlock low(count, size_);
    VectorBlock steps(count, size_);
    Array norms(count * kPadding);
    std::vector<double> first(count);
    std::vector<double> last(count);
    for (Index t = 0; t < count; ++t) {
      std::ranges::transform(rights[t].high, scale_, high[t], std::multiplies{});
      std::ranges::transform(rights[t].low, scale_, low[t], std::multiplies{});
      solutions[t] = ExtendedVector(size_);
    }
    for (int round = 0; round < kMostRounds; ++round) {
      if (round > 0) {
        kernels().lane_norms(steps.read(), length, norms.data());
        kernels().multiply({steps.read(), low_.read(), length, low.write()});
        kernels().multiply({.a = steps.read(),
                            .b = high_.read(),
                            .length = length,
                            .out = {high[0], high.stride, count, low[0]},
                            .a_norms = norms.data(),
                            .b_norms = norms_.data()});
      }
      kernels().multiply({high.read(), inverse_.read(), length, steps.cleared()});
      bool converged = round > 0;
      for (Index t = 0; t < count; ++t) {
        solutions[t].add(0, size_, 1.0, {steps[t], nullptr});
        const double step = std::sqrt(kernels().dot(steps[t], steps[t], size_));
        if (round == 0) first[t] = step;
        // The next step would shrink as this one has.
        converged = converged && (step == 0 || step / last[t] * (step / first[t]) < kTolerance);
        last[t] = step;
      }
      if (!converged) continue;
      for (ExtendedVector& solution : solutions) {
        std::ranges::transform(solution.high, scale_, solution.high.begin(), std::multiplies{});
        std::ranges::transform(solution.low, scale_, solution.low.begin(), std::multiplies{});
      }
      return true;
    }
    return false;
  }

  /// So many vectors fill the product kernel's tiles, and are a multiple of the padding.
  static constexpr Index kBatch = 48;

 private:
  static constexpr double kLeastPivot = 1e-8;
  static constexpr double kTolerance = 1e-24;
  static constexpr int kMostRounds = 4;

  Index size_;
  std::vector<double> scale_;
  /// The scaled matrix, negated.
  VectorBlock high_;
  VectorBlock low_;
  VectorBlock inverse_;
  Array norms_;
};

}  // namespace

std::optional<std::vector<ExtendedVector>> solve_many(const System& system,
                                                      std::span<const ExtendedVector> rights,
                                                      ThreadPool& pool) {
  const Index size = system.products.size;
  const Index count = std::ssize(rights);
  if (!fits_in_memory(12.0 * static_cast<double>(size * size))) return std::nullopt;
  ScaledInverse inverse(system);
  if (!inverse.invert(pool)) return std::nullopt;
  std::vector<ExtendedVector> solutions(count);
  std::atomic<bool> solved = true;
  const Index per_task = ScaledInverse::kBatch * ceil_div(10'000, size * (size + 32) + 1);
  pool.split(count, per_task, [&](Range some) {
    if (solved && !inverse.solve(rights.subspan(some.begin, some.size()),
                                 std::span(solutions).subspan(some.begin, some.size())))
      solved = false;
  });
  if (!solved) return std::nullopt;
  return solutions;
}

}  // namespace gramfit::detail

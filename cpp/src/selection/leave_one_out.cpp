// A row's error when left out is its residual over one less its leverage. In the coordinates z of a
// tridiagonal form T, both are products z' inverse(T) v, which cost O(size) for each alpha.
#include "selection/leave_one_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/tridiagonal.hpp"
#include "penalty/penalty.hpp"
#include "problem/model_moments.hpp"
#include "solvers/dual.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kRows = kBidiagonalLength;
constexpr Index kPitch = vector_stride(kRows);
/// One decomposition serves alphas within this factor of each other.
constexpr double kWidestRange = 1e12;
/// As fractions of a diagonal: what keeps a singular matrix positive, and the least that is left of
/// a row with a leverage of one.
constexpr double kJitter = 1e-14;
constexpr double kLeastRemainder = 1e-12;

/// Padded vectors of equal length.
struct Table {
  Table(Index count, Index length)
      : count(count), stride(vector_stride(length)), cells(count * stride) {}

  double* operator[](Index vector) { return &cells[vector * stride]; }
  const double* operator[](Index vector) const { return &cells[vector * stride]; }
  [[nodiscard]] Vectors vectors() const { return {cells.data(), stride, count}; }
  MutableVectors out() { return {cells.data(), stride, count}; }
  void clear() { std::ranges::fill(cells, 0.0); }

  /// Takes vectors `first` onwards of another table as its first `steps` steps.
  void transpose(const Table& other, Index first, Index steps) {
    kernels().pack({other[first], Element::f64, count, steps, 1, other.stride}, nullptr,
                   cells.data(), stride);
  }

  Index count;
  Index stride;
  Array cells;
};

/// One alpha's factor, and its vectors already multiplied by the inverse.
struct Pencil {
  Bidiagonal factor;
  Table solved;
};

/// A block of rows, by their coordinates.
struct Block {
  Block(Index size, Index operands) : coordinates(size, kRows), linear(operands, kRows) {}

  /// Sets `quadratic` to z' inverse(T) z, and `linear` to z' inverse(T) v for each vector.
  void evaluate(const Pencil& pencil) {
    kernels().bidiagonal_norms(coordinates.vectors(), kRows, pencil.factor.below.data(),
                               pencil.factor.inverse.data(), quadratic.data());
    linear.clear();
    kernels().contract({{coordinates[0], Element::f64, kRows, coordinates.count, 1, kPitch},
                        {},
                        pencil.solved.vectors(),
                        linear.out()});
  }

  Table coordinates;
  Table linear;
  Array quadratic = Array(kRows);
  Array squares = Array(kRows);
  Array total = Array(kRows);
  Array weights = Array(kRows);
};

/// Calls `load(rows, block)` on each block, then `square(loaded, block, target)` for each alpha and
/// target, and adds up the squared errors that it leaves in the block.
template <class Load, class Square>
std::vector<ErrorSums> sum_errors(const Dataset& data, std::span<const Pencil> pencils,
                                  const Load& load, const Square& square, ThreadPool& pool) {
  const Index count = std::ssize(pencils);
  const Index size = std::ssize(pencils.front().factor.below);
  const Index least = 1 + 1'000'000 / (kRows * size * (size + count));
  const Index targets = data.targets();
  const Index most_parts = std::clamp<Index>(4'000'000 / (count * targets), 4, 256);
  const Index height = kRows * std::max(least, ceil_div(data.rows(), most_parts * kRows));
  std::vector<ErrorSums> partial(ceil_div(data.rows(), height) * count,
                                 {std::vector<double>(targets)});
  pool.split(data.rows(), height, [&](Range own) {
    Block block(size, pencils.front().solved.count);
    ErrorSums* sums = &partial[own.begin / height * count];
    Array weighted(kRows);
    for (Index first = own.begin; first < own.end; first += kRows) {
      const Range rows{first, std::min(first + kRows, own.end)};
      data.read_weights(rows, block.weights.data());
      const auto loaded = load(rows, block);
      for (Index k = 0; k < count; ++k) {
        block.evaluate(pencils[k]);
        std::ranges::fill(block.total, 0.0);
        for (Index t = 0; t < targets; ++t) {
          square(loaded, block, t);
          sums[k].of_targets[t] +=
              kernels().dot(block.weights.data(), block.squares.data(), rows.size());
          for (Index i = 0; i < kRows; ++i) block.total[i] += block.squares[i];
        }
        for (Index i = 0; i < rows.size(); ++i) weighted[i] = block.weights[i] * block.total[i];
        sums[k].squared_total += kernels().dot(weighted.data(), block.total.data(), rows.size());
      }
      pool.poll();
    }
  });
  for (Index at = count; at < std::ssize(partial); ++at) {
    ErrorSums& sums = partial[at % count];
    kernels().add_scaled(sums.of_targets.data(), 1, partial[at].of_targets.data(), targets);
    sums.squared_total += partial[at].squared_total;
  }
  partial.resize(count);
  return partial;
}

/// The columns of inverse(L), for L L' = X'X + alpha diag(penalty_weights). Absent columns are
/// zero.
Table whitening(const ModelMoments& sums, std::span<const double> penalty_weights, double alpha,
                ThreadPool& pool) {
  const Index p = sums->features();
  const std::vector<bool> constant = sums.constant();
  Cholesky factor(p);
  for (double jitter = 0;; jitter = std::max(kJitter, 10 * jitter)) {
    for (Index i = 0; i < p; ++i) {
      double* row = factor.row(i);
      for (Index j = 0; j < i; ++j) row[j] = constant[i] || constant[j] ? 0 : sums->xx(i, j).high;
      row[i] = constant[i] ? 1 : (1 + jitter) * sums->xx(i, i).high + alpha * penalty_weights[i];
    }
    if (factor.factor(0, pool)) break;
  }
  Table inverse(p, p);
  pool.split(p, 1 + 1'000'000 / (p * p), [&](Range columns) {
    for (Index j = columns.begin; j < columns.end; ++j) {
      inverse[j][j] = constant[j] ? 0 : 1;
      factor.solve_lower(inverse[j]);
    }
  });
  return inverse;
}

/// Whitening at a middle alpha, whatever the columns' units and penalty_weights, leaves I + (a -
/// middle) T.
std::vector<ErrorSums> by_columns(const Dataset& data, const ModelMoments& sums,
                                  const Options& options, std::span<const double> alphas,
                                  double unit, ThreadPool& pool) {
  const Index p = data.features();
  const Index targets = data.targets();
  const double middle = std::sqrt(alphas.front()) * std::sqrt(alphas.back());
  const std::vector<double> penalty_weights =
      ColumnPenalties::penalty_weights(options.penalty, sums.variances()).l2;
  Table images = whitening(sums, penalty_weights, middle, pool);
  Table basis(p, p);
  basis.transpose(images, 0, p);
  for (Index k = 0; k < p; ++k) {
    for (Index j = 0; j <= k; ++j) basis[k][j] *= std::sqrt(middle * penalty_weights[j]);
  }
  Cholesky penalty(p);
  kernels().multiply({basis.vectors(), basis.vectors(), padded(p), penalty.vectors(), true});
  const Tridiagonal form(std::move(penalty), pool);
  form.rotate(images.out(), pool);
  basis.transpose(images, 0, p);

  Table cross(targets, p);
  for (Index t = 0; t < targets; ++t) {
    for (Index k = 0; k < p; ++k) cross[t][k] = kernels().dot(basis[k], sums->xy[t].high.data(), p);
  }
  std::vector<Pencil> pencils;
  for (const double alpha : alphas) {
    Pencil& pencil = pencils.emplace_back(Pencil{form.factor(1, alpha / middle - 1), cross});
    for (Index t = 0; t < targets; ++t) pencil.factor.solve(pencil.solved[t]);
  }

  const ExtendedVector& mean = sums->mean;
  const auto load = [&](Range rows, Block& block) {
    Table x(rows.size(), p);
    Table y(targets, kRows);
    data.x().read_rows(rows, {0, p}, x[0], x.stride);
    data.y().read_columns(rows, {0, targets}, &mean.high[p], y[0], y.stride);
    for (Index i = 0; i < rows.size(); ++i) {
      const bool counts = block.weights[i] > 0;
      for (Index j = 0; j < p; ++j) x[i][j] = counts ? (x[i][j] - mean.high[j]) - mean.low[j] : 0;
      for (Index t = 0; t < targets; ++t) y[t][i] = counts ? y[t][i] - mean.low[p + t] : 0;
    }
    data.x().each_remainder(rows, {0, p}, [&](Index i, Index j, double remainder) {
      if (block.weights[i] > 0) x[i][j] += remainder;
    });
    block.coordinates.clear();
    kernels().multiply({basis.vectors(), x.vectors(), padded(p), block.coordinates.out()});
    return y;
  };
  const double mean_leverage = options.fit_intercept ? 1 / sums->weight.high : 0;
  const auto square = [&](const Table& y, Block& block, Index t) {
    for (Index i = 0; i < kRows; ++i) {
      const double remainder = 1 - block.weights[i] * (block.quadratic[i] + mean_leverage);
      const double error =
          (y[t][i] - block.linear[t][i]) / (unit * std::max(remainder, kLeastRemainder));
      block.squares[i] = error * error;
    }
  };
  return sum_errors(data, pencils, load, square, pool);
}

/// The matrix is Z Z' + alpha, and the intercept and the border columns are projected out.
std::vector<ErrorSums> by_rows(const Dataset& data, Options options, std::span<const double> alphas,
                               double unit, ThreadPool& pool) {
  const Index n = data.rows();
  const Index targets = data.targets();
  options.penalty.alpha = alphas.front();
  const Dual dual(data, options, pool);
  Cholesky matrix(n);
  double trace = 0;
  {
    const Symmetric products = dual.row_products(Precision::standard);
    for (Index i = 0; i < n; ++i) std::copy_n(products.row(i).high, i + 1, matrix.row(i));
    for (Index i = 0; i < n; ++i) trace += matrix.row(i)[i];
  }
  const Tridiagonal form(std::move(matrix), pool);

  // The border columns, then the intercept's, then the targets.
  const Index border = std::ssize(dual.border());
  const Index free = border + (options.fit_intercept ? 1 : 0);
  Table operands(free + targets, n);
  for (Index v = 0; v < operands.count; ++v) {
    if (v < border) {
      std::ranges::copy(dual.weigh(data.x(), dual.border()[v]).high, operands[v]);
    } else if (v < free) {
      for (Index i = 0; i < n; ++i) operands[v][i] = std::sqrt(dual.profile().weights[i]);
    } else {
      std::ranges::copy(dual.weigh(data.y(), v - free).high, operands[v]);
    }
  }
  form.rotate(operands.out(), pool);
  Table rotated(n, n);
  for (Index i = 0; i < n; ++i) rotated[i][i] = 1;
  form.rotate(rotated.out(), pool);

  std::vector<Pencil> pencils;
  for (const double alpha : alphas) {
    Pencil& pencil =
        pencils.emplace_back(Pencil{form.factor(std::max(alpha, kJitter * trace), 1), operands});
    Table& solved = pencil.solved;
    for (Index v = 0; v < operands.count; ++v) {
      pencil.factor.solve(solved[v]);
      const double whole = kernels().dot(solved[v], operands[v], n);
      for (Index u = 0; u < std::min(v, free); ++u) {
        kernels().add_scaled(solved[v], -kernels().dot(solved[u], operands[v], n), solved[u], n);
      }
      if (v >= free) continue;
      const double fraction = v < border ? dual.penalty_weight(dual.border()[v]) : 0;
      const double rest = kernels().dot(solved[v], operands[v], n) + fraction;
      const double scale = rest > kLeastRemainder * whole ? 1 / std::sqrt(rest) : 0;
      for (Index i = 0; i < n; ++i) solved[v][i] *= scale;
    }
    pool.poll();
  }

  const auto load = [&](Range rows, Block& block) {
    block.coordinates.transpose(rotated, rows.begin, rows.size());
    return rows.size();
  };
  const auto square = [&](Index count, Block& block, Index t) {
    for (Index i = 0; i < count; ++i) {
      double remainder = block.quadratic[i];
      for (Index v = 0; v < free; ++v) remainder -= block.linear[v][i] * block.linear[v][i];
      remainder = std::max(remainder, kLeastRemainder * block.quadratic[i]);
      const double error = block.linear[free + t][i] / (unit * remainder);
      block.squares[i] = block.weights[i] > 0 ? error * error / block.weights[i] : 0;
    }
  };
  return sum_errors(data, pencils, load, square, pool);
}

}  // namespace

std::vector<ErrorSums> leave_one_out(const Dataset& data, const MomentsData* sums,
                                     const Options& options, std::span<const double> alphas,
                                     double unit, ThreadPool& pool) {
  std::vector<Index> order(alphas.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index k) { return alphas[k]; });
  std::vector<ErrorSums> errors(alphas.size());
  for (Index first = 0; first < std::ssize(order);) {
    std::vector<double> group;
    for (Index k = first; k < std::ssize(order); ++k) {
      if (alphas[order[k]] / 1.001 > kWidestRange * alphas[order[first]]) break;
      group.push_back(alphas[order[k]]);
    }
    const std::vector<ErrorSums> some =
        sums != nullptr
            ? by_columns(data, {*sums, options.fit_intercept}, options, group, unit, pool)
            : by_rows(data, options, group, unit, pool);
    for (const ErrorSums& each : some) errors[order[first++]] = each;
  }
  return errors;
}

}  // namespace gramfit::detail

// A row's error when left out is its residual over one less its leverage. In the coordinates z of a
// tridiagonal form T, both are products z' inverse(T) v, which cost O(size) for each alpha.
#include "selection/leave_one_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "direct/dual.hpp"
#include "direct/normal.hpp"
#include "direct/tridiagonal.hpp"
#include "model/objective.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kRows = kBidiagonalSteps;
constexpr Index kPitch = line_stride(kRows);
/// One decomposition serves alphas within this factor of each other.
constexpr double kWidestRange = 1e12;
/// As shares of a diagonal: what keeps a singular matrix positive, and the least that is left of a
/// row with a leverage of one.
constexpr double kJitter = 1e-14;
constexpr double kLeastRemainder = 1e-12;

/// Padded lines of equal length.
struct Table {
  Table(Index count, Index length)
      : count(count), stride(line_stride(length)), cells(count * stride) {}

  double* operator[](Index line) { return &cells[line * stride]; }
  const double* operator[](Index line) const { return &cells[line * stride]; }
  [[nodiscard]] Lines lines() const { return {cells.data(), stride, count}; }
  MutableLines out() { return {cells.data(), stride, count}; }
  void clear() { std::ranges::fill(cells, 0.0); }

  /// Takes lines `first` onwards of another table as its first `steps` steps.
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
  Block(Index size, Index vectors) : coordinates(size, kRows), linear(vectors, kRows) {}

  /// Sets `quadratic` to z' inverse(T) z, and `linear` to z' inverse(T) v for each vector.
  void evaluate(const Pencil& pencil) {
    kernels().bidiagonal_norms(coordinates.lines(), kRows, pencil.factor.below.data(),
                               pencil.factor.inverse.data(), quadratic.data());
    linear.clear();
    kernels().contract({{coordinates[0], Element::f64, kRows, coordinates.count, 1, kPitch},
                        {},
                        pencil.solved.lines(),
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
std::vector<ErrorSums> tally(const Dataset& data, std::span<const Pencil> pencils, const Load& load,
                             const Square& square, Team& team) {
  const Index count = std::ssize(pencils);
  const Index size = std::ssize(pencils.front().factor.below);
  const Index least = 1 + 1'000'000 / (kRows * size * (size + count));
  const Index targets = data.targets();
  const Index most_parts = std::clamp<Index>(4'000'000 / (count * targets), 4, 256);
  const Index height = kRows * std::max(least, ceil_div(data.rows(), most_parts * kRows));
  std::vector<ErrorSums> partial(ceil_div(data.rows(), height) * count,
                                 {std::vector<double>(targets)});
  team.split(data.rows(), height, [&](Range own) {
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
      team.poll();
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

/// The columns of inverse(L), for L L' = X'X + alpha diag(shares). Absent columns are zero.
Table whitening(const ModelSums& sums, std::span<const double> shares, double alpha, Team& team) {
  const Index p = sums->features();
  const std::vector<bool> absent = sums.absent();
  Triangle factor(p);
  for (double jitter = 0;; jitter = std::max(kJitter, 10 * jitter)) {
    for (Index i = 0; i < p; ++i) {
      double* row = factor.row(i);
      for (Index j = 0; j < i; ++j) row[j] = absent[i] || absent[j] ? 0 : sums->xx(i, j).high;
      row[i] = absent[i] ? 1 : (1 + jitter) * sums->xx(i, i).high + alpha * shares[i];
    }
    if (factor.factor(0, team)) break;
  }
  Table inverse(p, p);
  team.split(p, 1 + 1'000'000 / (p * p), [&](Range columns) {
    for (Index j = columns.begin; j < columns.end; ++j) {
      inverse[j][j] = absent[j] ? 0 : 1;
      factor.solve_lower(inverse[j]);
    }
  });
  return inverse;
}

/// Whitening at a middle alpha, whatever the columns' units and shares, leaves I + (a - middle) T.
std::vector<ErrorSums> by_columns(const Dataset& data, const ModelSums& sums,
                                  const Options& options, std::span<const double> alphas,
                                  double unit, Team& team) {
  const Index p = data.features();
  const Index targets = data.targets();
  const double middle = std::sqrt(alphas.front()) * std::sqrt(alphas.back());
  const std::vector<double> shares = ColumnPenalties::shares(options.penalty, sums.variances()).l2;
  Table images = whitening(sums, shares, middle, team);
  Table basis(p, p);
  basis.transpose(images, 0, p);
  for (Index k = 0; k < p; ++k) {
    for (Index j = 0; j <= k; ++j) basis[k][j] *= std::sqrt(middle * shares[j]);
  }
  Triangle penalty(p);
  kernels().multiply({basis.lines(), basis.lines(), padded(p), penalty.lines(), true});
  const Tridiagonal form(std::move(penalty), team);
  form.rotate(images.out(), team);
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
    kernels().multiply({basis.lines(), x.lines(), padded(p), block.coordinates.out()});
    return y;
  };
  const double own_share = options.fit_intercept ? 1 / sums->weight.high : 0;
  const auto square = [&](const Table& y, Block& block, Index t) {
    for (Index i = 0; i < kRows; ++i) {
      const double remainder = 1 - block.weights[i] * (block.quadratic[i] + own_share);
      const double error =
          (y[t][i] - block.linear[t][i]) / (unit * std::max(remainder, kLeastRemainder));
      block.squares[i] = error * error;
    }
  };
  return tally(data, pencils, load, square, team);
}

/// The matrix is Z Z' + alpha, and the intercept and the columns set apart are projected out.
std::vector<ErrorSums> by_rows(const Dataset& data, Options options, std::span<const double> alphas,
                               double unit, Team& team) {
  const Index n = data.rows();
  const Index targets = data.targets();
  options.penalty.alpha = alphas.front();
  const Dual dual(data, options, team);
  Triangle matrix(n);
  double trace = 0;
  {
    const Symmetric products = dual.row_products(Precision::plain);
    for (Index i = 0; i < n; ++i) std::copy_n(products.row(i).high, i + 1, matrix.row(i));
    for (Index i = 0; i < n; ++i) trace += matrix.row(i)[i];
  }
  const Tridiagonal form(std::move(matrix), team);

  // The columns set apart, then the intercept's, then the targets.
  const Index apart = std::ssize(dual.apart());
  const Index free = apart + (options.fit_intercept ? 1 : 0);
  Table vectors(free + targets, n);
  for (Index v = 0; v < vectors.count; ++v) {
    if (v < apart) {
      std::ranges::copy(dual.weigh(data.x(), dual.apart()[v]).high, vectors[v]);
    } else if (v < free) {
      for (Index i = 0; i < n; ++i) vectors[v][i] = std::sqrt(dual.profile().weights[i]);
    } else {
      std::ranges::copy(dual.weigh(data.y(), v - free).high, vectors[v]);
    }
  }
  form.rotate(vectors.out(), team);
  Table rotated(n, n);
  for (Index i = 0; i < n; ++i) rotated[i][i] = 1;
  form.rotate(rotated.out(), team);

  std::vector<Pencil> pencils;
  for (const double alpha : alphas) {
    Pencil& pencil =
        pencils.emplace_back(Pencil{form.factor(std::max(alpha, kJitter * trace), 1), vectors});
    Table& solved = pencil.solved;
    for (Index v = 0; v < vectors.count; ++v) {
      pencil.factor.solve(solved[v]);
      const double whole = kernels().dot(solved[v], vectors[v], n);
      for (Index u = 0; u < std::min(v, free); ++u) {
        kernels().add_scaled(solved[v], -kernels().dot(solved[u], vectors[v], n), solved[u], n);
      }
      if (v >= free) continue;
      const double share = v < apart ? dual.share(dual.apart()[v]) : 0;
      const double rest = kernels().dot(solved[v], vectors[v], n) + share;
      const double scale = rest > kLeastRemainder * whole ? 1 / std::sqrt(rest) : 0;
      for (Index i = 0; i < n; ++i) solved[v][i] *= scale;
    }
    team.poll();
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
  return tally(data, pencils, load, square, team);
}

}  // namespace

std::vector<ErrorSums> leave_one_out(const Dataset& data, const Sums* sums, const Options& options,
                                     std::span<const double> alphas, double unit, Team& team) {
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
            ? by_columns(data, {*sums, options.fit_intercept}, options, group, unit, team)
            : by_rows(data, options, group, unit, team);
    for (const ErrorSums& each : some) errors[order[first++]] = each;
  }
  return errors;
}

}  // namespace gramfit::detail

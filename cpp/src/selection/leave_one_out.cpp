// A row's error when left out is its residual over one less its leverage. In the coordinates z of a
// tridiagonal form T, both are products z' inverse(T) v, which cost O(size) for each alpha.
#include "selection/leave_one_out.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "fit/solve.hpp"
#include "linalg/tridiagonal.hpp"
#include "moments/accumulate.hpp"
#include "penalty/penalty.hpp"
#include "problem/model_moments.hpp"
#include "solvers/dual.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kRows = kBidiagonalLength;
constexpr Index kPitch = vector_stride(kRows);
/// One decomposition serves alphas within this factor of each other.
constexpr double kWidestRange = 1e12;
/// Errors only choose an alpha, so double serves down to this scaled eigenvalue.
constexpr double kLeastEigenvalue = 1e-11;
/// A row is refitted if one less its leverage is below this, and so has lost most of its digits.
constexpr double kLeastRemainder = 1e-9;
/// In place of the error of such a row.
constexpr double kRefit = std::numeric_limits<double>::quiet_NaN();

using Errors = std::optional<std::vector<ErrorSums>>;

ErrorSums empty_sums(const LeaveOneOut& job, bool with_rows) {
  const Index targets = job.data.targets();
  return {std::vector<double>(targets), std::vector<double>(job.choices),
          std::vector(with_rows ? job.data.rows() * targets : 0,
                      std::numeric_limits<double>::quiet_NaN())};
}

/// Counts one row, given its error for each target.
void add_row(ErrorSums& sums, Index row, double weight, const Array& errors) {
  const Index targets = std::ssize(errors);
  const Index shared = targets / std::ssize(sums.squared_totals);
  Array totals(sums.squared_totals.size());
  for (Index t = 0; t < targets; ++t) {
    sums.of_targets[t] += weight * errors[t] * errors[t];
    totals[t / shared] += errors[t] * errors[t];
    if (!sums.of_rows.empty()) sums.of_rows[row * targets + t] = errors[t];
  }
  for (Index c = 0; c < std::ssize(totals); ++c)
    sums.squared_totals[c] += weight * totals[c] * totals[c];
}

/// One alpha's factor, and its vectors already multiplied by the inverse.
struct Pencil {
  Bidiagonal factor;
  VectorBuffer solved;
};

/// A block of rows, by their coordinates.
struct Block {
  Block(Index size, Index operands) : coordinates(size, kRows), linear(operands, kRows) {}

  /// Sets `quadratic` to z' inverse(T) z, and `linear` to z' inverse(T) v for each vector.
  void evaluate(const Pencil& pencil) {
    kernels().bidiagonal_norms(coordinates.vectors(), kRows, pencil.factor.below.data(),
                               pencil.factor.inverse.data(), quadratic.data());
    linear.clear();
    kernels().contract({{coordinates[0], Element::f64, kRows, coordinates.count(), 1, kPitch},
                        {},
                        pencil.solved.vectors(),
                        linear.out()});
  }

  VectorBuffer coordinates;
  VectorBuffer linear;
  Array quadratic = Array(kRows);
  Array errors = Array(kRows);
  Array squares = Array(kRows);
  Array total = Array(kRows);
  Array weights = Array(kRows);
};

/// Calls `load(rows, block)` on each block, then `measure(loaded, block, target)` for each alpha
/// and target, and adds up the squares of the errors that it leaves in the block.
template <class Load, class Measure>
std::vector<ErrorSums> sum_errors(const LeaveOneOut& job, std::span<const Pencil> pencils,
                                  const Load& load, const Measure& measure) {
  const Dataset& data = job.data;
  ThreadPool& pool = job.pool;
  const Index count = std::ssize(pencils);
  const Index size = std::ssize(pencils.front().factor.below);
  const Index least = 1 + 1'000'000 / (kRows * size * (size + count));
  const Index targets = data.targets();
  const Index most_parts = std::clamp<Index>(4'000'000 / (count * targets), 4, 256);
  const Index height = kRows * std::max(least, ceil_div(data.rows(), most_parts * kRows));
  std::vector<ErrorSums> partial(ceil_div(data.rows(), height) * count, empty_sums(job, false));
  for (Index k = 0; k < count; ++k) partial[k] = empty_sums(job, job.keeps_rows);
  const Index shared = targets / job.choices;
  pool.split(data.rows(), height, [&](Range own) {
    Block block(size, pencils.front().solved.count());
    ErrorSums* sums = &partial[own.begin / height * count];
    Array weighted(kRows);
    for (Index first = own.begin; first < own.end; first += kRows) {
      const Range rows{first, std::min(first + kRows, own.end)};
      data.read_weights(rows, block.weights.data());
      const auto loaded = load(rows, block);
      for (Index k = 0; k < count; ++k) {
        block.evaluate(pencils[k]);
        for (Index t = 0; t < targets; ++t) {
          if (t % shared == 0) std::ranges::fill(block.total, 0.0);
          measure(loaded, block, t);
          for (Index i = 0; i < kRows; ++i) block.squares[i] = block.errors[i] * block.errors[i];
          const auto sum = [&] {
            return kernels().dot(block.weights.data(), block.squares.data(), rows.size());
          };
          double squares = sum();
          if (std::isnan(squares)) {
            for (Index i = 0; i < rows.size(); ++i) {
              if (!std::isnan(block.squares[i])) continue;
              block.squares[i] = 0;
              if (t == 0) sums[k].high_leverage.push_back(first + i);
            }
            squares = sum();
          }
          sums[k].of_targets[t] += squares;
          for (Index i = 0; i < kRows; ++i) block.total[i] += block.squares[i];
          for (Index i = 0; job.keeps_rows && i < rows.size(); ++i) {
            if (block.weights[i] > 0)
              partial[k].of_rows[(first + i) * targets + t] = block.errors[i];
          }
          if ((t + 1) % shared != 0) continue;
          for (Index i = 0; i < rows.size(); ++i) weighted[i] = block.weights[i] * block.total[i];
          sums[k].squared_totals[t / shared] +=
              kernels().dot(weighted.data(), block.total.data(), rows.size());
        }
      }
      pool.poll();
    }
  });
  for (Index at = count; at < std::ssize(partial); ++at) {
    ErrorSums& sums = partial[at % count];
    kernels().add_scaled(sums.of_targets.data(), 1, partial[at].of_targets.data(), targets);
    kernels().add_scaled(sums.squared_totals.data(), 1, partial[at].squared_totals.data(),
                         job.choices);
    std::ranges::copy(partial[at].high_leverage, std::back_inserter(sums.high_leverage));
  }
  partial.resize(count);
  return partial;
}

/// The rows of inverse(L), for L L' = X'X + alpha diag(penalty weights). Constant columns are zero.
std::optional<VectorBuffer> whitening(const LeaveOneOut& job, const ModelMoments& sums,
                                      double alpha) {
  const Index p = sums->features();
  System system = sums.system({Penalty::Kind::ridge, alpha, 0, job.options.penalty.factors});
  // The rows are multiplied in double, which could not follow a larger inverse.
  constexpr double kJitter = 1e-24;
  for (Index j = 0; j < p; ++j) system.ridge[j] += kJitter * sums->xx(j, j).high;
  const auto factor = job.precision == Precision::standard
                          ? Factor::in_double(system, job.pool, kLeastEigenvalue)
                          : Factor::of(system, job.pool);
  if (!factor) return std::nullopt;
  VectorBuffer inverse(p, p);
  job.pool.split(p, 1 + 1'000'000 / (p * p), [&](Range rows) {
    for (Index k = rows.begin; k < rows.end; ++k) {
      if (!system.constant[k]) std::ranges::copy(factor->remainder(k).combination.high, inverse[k]);
    }
  });
  // The jitter may dominate a direction only if the data has nothing there.
  for (Index k = 0; k < p && job.precision == Precision::extended; ++k) {
    const std::span row(inverse[k], p);
    if (kJitter * sums->squared_terms(row) < 1e-4) continue;
    const ExtendedVector direction(row);
    if (dot(direction, sums->xx * direction).high > 1e-6) return std::nullopt;
  }
  return inverse;
}

/// Whitening at a middle alpha m turns the system for any alpha a into I + (a / m - 1) T.
Errors by_columns(const LeaveOneOut& job, std::span<const double> alphas) {
  const Dataset& data = job.data;
  ThreadPool& pool = job.pool;
  const ModelMoments sums(*job.sums, job.options.fit_intercept);
  const Index p = data.features();
  const Index targets = data.targets();
  const double middle = std::sqrt(alphas.front()) * std::sqrt(alphas.back());
  const std::vector<double>& penalty_weights = job.options.penalty.factors;
  std::optional<VectorBuffer> whitened = whitening(job, sums, middle);
  if (!whitened) return std::nullopt;
  VectorBuffer& basis = *whitened;
  VectorBuffer images(p, p);
  images.transpose(basis, 0, p);
  for (Index k = 0; k < p; ++k) {
    for (Index j = 0; j <= k; ++j) basis[k][j] *= std::sqrt(middle * penalty_weights[j]);
  }
  Cholesky penalty(p);
  kernels().multiply({basis.vectors(), basis.vectors(), padded(p), penalty.vectors(), true});
  const Tridiagonal form(std::move(penalty), pool);
  form.rotate(images.out(), pool);
  basis.transpose(images, 0, p);

  VectorBuffer cross(targets, p);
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
    VectorBuffer x(rows.size(), p);
    VectorBuffer y(targets, kRows);
    data.x().read_rows(rows, {0, p}, x[0], x.stride());
    data.y().read_columns(rows, {0, targets}, &mean.high[p], y[0], y.stride());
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
  const double mean_leverage = job.options.fit_intercept ? 1 / sums->weight.high : 0;
  const auto measure = [mean_leverage, unit = job.unit](const VectorBuffer& y, Block& block,
                                                        Index t) {
    for (Index i = 0; i < kRows; ++i) {
      const double remainder = 1 - block.weights[i] * (block.quadratic[i] + mean_leverage);
      const double error = (y[t][i] - block.linear[t][i]) / (unit * remainder);
      // As a sum, not a choice between results, so that the loop is vectorised.
      block.errors[i] = error + (remainder < kLeastRemainder ? kRefit : 0);
    }
  };
  return sum_errors(job, pencils, load, measure);
}

/// The matrix is Z Z' + alpha, and the intercept and the border columns are projected out.
Errors by_rows(const LeaveOneOut& job, const Dual& dual, std::span<const double> alphas) {
  const Dataset& data = job.data;
  ThreadPool& pool = job.pool;
  const Index n = data.rows();
  const Index targets = data.targets();
  Cholesky matrix(n);
  double trace = 0;
  {
    const Symmetric products = dual.row_products();
    for (Index i = 0; i < n; ++i) std::copy_n(products.row(i).high, i + 1, matrix.row(i));
    for (Index i = 0; i < n; ++i) trace += matrix.row(i)[i];
  }
  const Tridiagonal form(std::move(matrix), pool);

  // The border columns, then the intercept's, then the targets.
  const Index border = std::ssize(dual.border());
  const Index free = border + (job.options.fit_intercept ? 1 : 0);
  VectorBuffer operands(free + targets, n);
  for (Index v = 0; v < operands.count(); ++v) {
    if (v < border) {
      std::ranges::copy(dual.columns().feature(dual.border()[v]).high, operands[v]);
    } else if (v < free) {
      for (Index i = 0; i < n; ++i) operands[v][i] = std::sqrt(dual.profile().weights[i]);
    } else {
      std::ranges::copy(dual.columns().target(v - free).high, operands[v]);
    }
  }
  form.rotate(operands.out(), pool);
  VectorBuffer rotated(n, n);
  for (Index i = 0; i < n; ++i) rotated[i][i] = 1;
  form.rotate(rotated.out(), pool);

  std::vector<Pencil> pencils;
  for (const double alpha : alphas) {
    Pencil& pencil = pencils.emplace_back(Pencil{form.factor(alpha, 1), operands});
    const auto is_lost = [&](double inverse_pivot) {
      return inverse_pivot <= 0 || kLeastEigenvalue * trace * inverse_pivot >= 10;
    };
    if (std::ranges::any_of(pencil.factor.inverse, is_lost)) return std::nullopt;
    VectorBuffer& solved = pencil.solved;
    for (Index v = 0; v < operands.count(); ++v) {
      pencil.factor.solve(solved[v]);
      const double whole = kernels().dot(solved[v], operands[v], n);
      for (Index u = 0; u < std::min(v, free); ++u) {
        kernels().add_scaled(solved[v], -kernels().dot(solved[u], operands[v], n), solved[u], n);
      }
      if (v >= free) continue;
      const double fraction = v < border ? dual.penalty_weight(dual.border()[v]) : 0;
      const double rest = kernels().dot(solved[v], operands[v], n) + fraction;
      const double scale = rest > 1e-12 * whole ? 1 / std::sqrt(rest) : 0;
      for (Index i = 0; i < n; ++i) solved[v][i] *= scale;
    }
    pool.poll();
  }

  const auto load = [&](Range rows, Block& block) {
    block.coordinates.transpose(rotated, rows.begin, rows.size());
    return rows.size();
  };
  const auto measure = [&](Index count, Block& block, Index t) {
    for (Index i = 0; i < count; ++i) {
      double remainder = block.quadratic[i];
      for (Index v = 0; v < free; ++v) remainder -= block.linear[v][i] * block.linear[v][i];
      const double error = block.linear[free + t][i] / (job.unit * remainder);
      const bool lost = remainder < kLeastRemainder * block.quadratic[i];
      block.errors[i] = block.weights[i] == 0 ? 0
                        : lost                ? kRefit
                                              : error / std::sqrt(block.weights[i]);
    }
  };
  return sum_errors(job, pencils, load, measure);
}

/// In double-double, at O(rows^3) for each alpha. Row i's residual for the target that is one in
/// row i alone is one less its leverage.
Errors by_rows_extended(const LeaveOneOut& job, Dual& dual, std::span<const double> alphas) {
  const Index n = job.data.rows();
  const Index targets = job.data.targets();
  const Array& weights = dual.profile().weights;
  std::vector<ErrorSums> errors;
  for (const double alpha : alphas) {
    if (!dual.factor(alpha)) return std::nullopt;
    Array remainders(n);
    job.pool.split(n, 16, [&](Range rows) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        ExtendedVector indicator(n);
        indicator.set(i, weights[i] > 0 ? 1.0 : 0.0);
        dual.columns().remove_mean(indicator);
        remainders[i] = dual.residuals(std::move(indicator)).high[i];
      }
    });
    std::vector<ExtendedVector> residuals(targets);
    for (Index t = 0; t < targets; ++t) residuals[t] = dual.residuals(dual.columns().target(t));
    const double least = kLeastRemainder * std::ranges::max(remainders);
    ErrorSums& sums = errors.emplace_back(empty_sums(job, job.keeps_rows));
    Array own(targets);
    for (Index i = 0; i < n; ++i) {
      if (weights[i] == 0) continue;
      for (Index t = 0; t < targets; ++t)
        own[t] = residuals[t].high[i] / (job.unit * std::sqrt(weights[i]) * remainders[i]);
      remainders[i] > least ? add_row(sums, i, weights[i], own) : sums.high_leverage.push_back(i);
    }
  }
  return errors;
}

/// For ascending alphas, which one decomposition serves.
Errors by_formula(const LeaveOneOut& job, std::span<const double> alphas) {
  if (job.sums != nullptr) return by_columns(job, alphas);
  Options weakest = job.options;
  weakest.penalty.alpha = alphas.front();
  Dual dual(job.data, weakest, job.precision, job.pool);
  // Most alphas of a wide grid are large enough for double.
  if (Errors errors = by_rows(job, dual, alphas); errors || job.precision == Precision::standard)
    return errors;
  return by_rows_extended(job, dual, alphas);
}

/// Counts a row by fitting all the others, at the alphas in the given places.
void refit_without(const LeaveOneOut& job, Index row, std::span<const Index> places,
                   std::span<const double> alphas, std::vector<ErrorSums>& errors) {
  const Dataset& data = job.data;
  const Index n = data.rows();
  const Index p = data.features();
  Array weights(padded(n));
  data.read_weights({0, n}, weights.data());
  const double weight = std::exchange(weights[row], 0);
  const Dataset others(data, column(weights.data(), n));
  ExtendedVector cells(padded(p) + padded(data.targets()) + kPadding);
  data.x().read_rows({row, row + 1}, {0, p}, cells.high.data(), 0);
  data.y().read_rows({row, row + 1}, {0, data.targets()}, &cells.high[p], 0);
  data.each_remainder({row, row + 1},
                      [&](Index /*i*/, Index j, double low) { cells.low[j] = low; });

  Options options = job.options;
  options.penalty.alpha = std::ranges::min(alphas);
  std::shared_ptr<const MomentsData> sums;
  std::optional<Dual> dual;
  if (job.sums != nullptr) {
    sums = std::make_shared<MomentsData>(accumulate(others, {0, n}, Precision::extended, job.pool));
  } else {
    dual.emplace(others, options, Precision::extended, job.pool);
  }
  for (const Index k : places) {
    job.pool.poll();
    options.penalty.alpha = alphas[k];
    const Fit fit = dual ? dual->solve(alphas[k]).answer : solve(sums, options, job.pool);
    Array own;
    for (const Solution& model : fit.targets) {
      const Extended fitted =
          dot(ExtendedVector(model.coef), cells) + model.intercept + model.correction;
      own.push_back((cells[p + std::ssize(own)] - fitted).high / job.unit);
    }
    add_row(errors[k], row, weight, own);
  }
}

}  // namespace

Attempt<std::vector<ErrorSums>> leave_one_out(const LeaveOneOut& job,
                                              std::span<const double> alphas) {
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
    Errors some = by_formula(job, group);
    if (!some) return {};
    for (ErrorSums& each : *some) errors[order[first++]] = std::move(each);
  }
  std::map<Index, std::vector<Index>> refits;
  for (Index k = 0; k < std::ssize(errors); ++k) {
    for (const Index row : errors[k].high_leverage) refits[row].push_back(k);
  }
  for (const auto& [row, places] : refits) refit_without(job, row, places, alphas, errors);
  return {std::move(errors), 0};
}

}  // namespace gramfit::detail

// Leave-one-out from the products of the rows.
#include <algorithm>
#include <cmath>
#include <utility>

#include "data/rounding.hpp"
#include "selection/leave_one_out_routes.hpp"
#include "selection/ridge_pencil.hpp"
#include "selection/row_whitening.hpp"
#include "solvers/dual.hpp"

namespace gramfit::detail {
namespace {

void rotate_each(const Tridiagonal& form, VectorBuffer& vectors, ThreadPool& pool) {
  VectorBuffer items(form.size(), vectors.count());
  items.transpose(vectors, 0, vectors.count());
  form.rotate(items.out(), vectors.count(), pool);
  vectors.transpose(items, 0, form.size());
}

/// Negative, since the residuals take the place of the fitted values of a target of zeros.
double gain(const LeaveOneOut& job, double remainder, double weight) {
  return -1 / (job.unit * remainder * std::sqrt(weight));
}

/// Counts a block whose gains are set. `solved` has a vector for each target and alpha.
void add_targets(const LeaveOneOut& job, const Vectors& solved, const Vectors& coordinates,
                 Tally& tally) {
  tally.note_refits();
  const Array zeros(kBlockRows);
  VectorBuffer residuals(tally.gains().count(), kBlockRows);
  for (Index t = 0; t < job.data.targets(); ++t) {
    pencil_kernels().combine({solved.high + t * residuals.count() * solved.stride, solved.stride, 1,
                              coordinates, residuals.out()});
    tally.add(t, zeros.data(), residuals.vectors());
    job.pool.poll();
  }
}

/// The border columns, then the intercept's, then the targets, in the form's coordinates.
VectorBuffer operands_of(const LeaveOneOut& job, const Dual& dual, Index free,
                         const Tridiagonal& form) {
  const Index n = job.data.rows();
  VectorBuffer operands(free + job.data.targets(), n);
  for (Index v = 0; v < operands.count(); ++v) {
    if (v < std::ssize(dual.border())) {
      std::ranges::copy(dual.columns().feature(dual.border()[v]).high, operands[v]);
    } else if (v < free) {
      std::ranges::copy(dual.columns().root_weights().high, operands[v]);
    } else {
      std::ranges::copy(dual.columns().target(v - free).high, operands[v]);
    }
  }
  rotate_each(form, operands, job.pool);
  return operands;
}

/// Multiplies the operands by the inverse, with the `free` ones made orthonormal under it, and
/// projected out of the others.
VectorBuffer solve_projected(const Bidiagonal& factor, const VectorBuffer& operands,
                             const Dual& dual, Index free) {
  const Index n = std::ssize(factor.below);
  VectorBuffer solved = operands;
  for (Index v = 0; v < operands.count(); ++v) {
    factor.solve(solved[v]);
    const double whole = kernels().dot(solved[v], operands[v], n);
    for (Index u = 0; u < std::min(v, free); ++u) {
      kernels().add_scaled(solved[v], -kernels().dot(solved[u], operands[v], n), solved[u], n);
    }
    if (v >= free) continue;
    const double fraction =
        v < std::ssize(dual.border()) ? dual.penalty_weight(dual.border()[v]) : 0;
    const double rest = kernels().dot(solved[v], operands[v], n) + fraction;
    const double scale = rest > 1e-12 * whole ? 1 / std::sqrt(rest) : 0;
    for (Index i = 0; i < n; ++i) solved[v][i] *= scale;
  }
  return solved;
}

/// The matrix is Z Z' + alpha, and the intercept and the border columns are projected out.
RowErrors in_double(const LeaveOneOut& job, Dual& dual, std::span<const double> alphas) {
  const Index n = job.data.rows();
  const Index count = std::ssize(alphas);
  Cholesky matrix(n);
  double trace = 0;
  for (Index i = 0; i < n; ++i) {
    std::copy_n(dual.products().row(i).high, i + 1, matrix.row(i));
    trace += matrix.row(i)[i];
  }
  const Tridiagonal form(std::move(matrix), job.pool);
  std::vector<Bidiagonal> factors;
  const auto is_lost = [&](double inverse_pivot) {
    return inverse_pivot <= 0 || kLeastSearchEigenvalue * trace * inverse_pivot >= 10;
  };
  for (const double alpha : alphas) {
    if (std::ranges::any_of(factors.emplace_back(form.factor(alpha, 1)).inverse, is_lost))
      return std::nullopt;
  }

  const Index free = std::ssize(dual.border()) + (job.options.fit_intercept ? 1 : 0);
  const VectorBuffer operands = operands_of(job, dual, free, form);
  // By operand, then by alpha.
  VectorBuffer solved(operands.count() * count, n);
  job.pool.split(count, 1 + 100'000 / (n * operands.count() * (1 + free / 8)), [&](Range some) {
    for (Index k = some.begin; k < some.end; ++k) {
      const VectorBuffer own = solve_projected(factors[k], operands, dual, free);
      for (Index v = 0; v < own.count(); ++v) std::copy_n(own[v], n, solved[v * count + k]);
    }
  });

  return tally_rows(job, count, n * (n + count * (3 + operands.count())), [&](Tally& tally) {
    VectorBuffer coordinates(n, kBlockRows);
    const Index at_once = ceil_div(24, count);  // of the free operands, to fill the kernel's tiles
    VectorBuffer products(at_once * count, kBlockRows);
    VectorBuffer explained(count, kBlockRows);
    VectorBuffer& gains = tally.gains();
    while (tally.next_block()) {
      const Range rows = tally.rows();
      coordinates.clear();
      for (Index i = 0; i < rows.size(); ++i) coordinates[rows.begin + i][i] = 1;
      form.rotate(coordinates.out(), rows.size(), job.pool);
      explained.clear();
      for (Index v = 0; v < free; v += at_once) {
        const Index made = std::min(at_once, free - v) * count;
        pencil_kernels().combine({solved[v * count],
                                  solved.stride(),
                                  1,
                                  coordinates.vectors(),
                                  {products[0], products.stride(), made}});
        job.pool.poll();
        for (Index m = 0; m < made; ++m) {
          double* sums = explained[m % count];
          for (Index i = 0; i < kBlockRows; ++i) sums[i] += products[m][i] * products[m][i];
        }
      }
      for (Index k = 0; k < count; ++k) {
        factors[k].norms(coordinates.vectors(), gains[k]);
        for (Index i = 0; i < kBlockRows; ++i) {
          const double weight = tally.weights()[i];
          const double remainder = gains[k][i] - explained[k][i];
          const bool counts = weight > 0 && remainder >= kLeastRemainder * gains[k][i];
          gains[k][i] = counts ? gain(job, remainder, weight) : 0;
        }
      }
      add_targets(job, {solved[free * count], solved.stride(), job.data.targets() * count},
                  coordinates.vectors(), tally);
    }
  });
}

/// In double-double, at O(rows^3) for each alpha. Row i's residual for the target that is one in
/// row i alone is one less its leverage.
RowErrors by_each_alpha(const LeaveOneOut& job, Dual& dual, std::span<const double> alphas) {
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
    ErrorSums& sums = errors.emplace_back(empty_sums(job));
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

/// From one factor in double-double. With W'W the inverse at a middle alpha m, that at any alpha a
/// is W' inverse(I + (a - m) W W') W.
RowErrors by_whitening(const LeaveOneOut& job, Dual& dual, std::span<const double> alphas) {
  const double middle = middle_of(alphas);
  std::optional<RowWhitening> whitening = whiten_rows(dual, middle, job);
  if (!whitening) return by_each_alpha(job, dual, alphas);
  const Index n = job.data.rows();
  const Index count = std::ssize(alphas);
  const Index targets = job.data.targets();
  VectorBuffer& basis = whitening->basis;
  const Index size = basis.count();
  const Tridiagonal form(whitened_ridge(basis, std::vector(n, middle), job.pool), job.pool);
  form.rotate(basis.out(), n, job.pool);
  rotate_each(form, whitening->targets, job.pool);
  std::vector<Bidiagonal> factors;
  // By target, then by alpha.
  VectorBuffer solved(targets * count, size);
  for (Index k = 0; k < count; ++k) {
    factors.push_back(form.factor(1, alphas[k] / middle - 1));
    for (Index t = 0; t < targets; ++t) {
      std::copy_n(whitening->targets[t], size, solved[t * count + k]);
      factors[k].solve(solved[t * count + k]);
    }
    job.pool.poll();
  }

  // How far rounding may move each row's error, for a solved target of unit length.
  VectorBuffer doubts(count, n);
  auto errors = tally_rows(job, count, size * count * (3 + targets), [&](Tally& tally) {
    VectorBuffer& gains = tally.gains();
    while (tally.next_block()) {
      const Index first = tally.rows().begin;
      const Vectors coordinates{basis[0] + first, basis.stride(), size};
      for (Index k = 0; k < count; ++k) {
        factors[k].norms(coordinates, gains[k]);
        for (Index i = 0; i < kBlockRows; ++i) {
          const double remainder = std::exchange(gains[k][i], 0);
          if (tally.weights()[i] == 0 || !(remainder > 0)) continue;
          gains[k][i] = gain(job, remainder, tally.weights()[i]);
          const double of_form = std::max(alphas[k] / middle, 1.0) * std::sqrt(remainder);
          doubts[k][first + i] = kEpsilon * (whitening->lengths[first + i] + of_form) / remainder;
        }
      }
      add_targets(job, solved.vectors(), coordinates, tally);
    }
  });
  const auto length = [](const double* x, Index cells) {
    return std::sqrt(kernels().dot(x, x, cells));
  };
  for (Index k = 0; k < count; ++k) {
    bool serves = true;
    for (Index t = 0; t < targets; ++t) {
      const double doubt = length(doubts[k], n) * (length(solved[t * count + k], size) / job.unit);
      serves = serves && doubt <= kAcceptedError * std::sqrt(errors[k].of_targets[t]);
    }
    if (serves) continue;
    RowErrors exact = by_each_alpha(job, dual, alphas.subspan(k, 1));
    if (!exact) return std::nullopt;
    errors[k] = std::move(exact->front());
  }
  return errors;
}

}  // namespace

RowErrors errors_of_wide(const LeaveOneOut& job, std::span<const double> alphas) {
  // A larger alpha may need fewer columns in the border, and most are large enough for double.
  std::optional<Dual> own;
  Options weakest = job.options;
  weakest.penalty.alpha = alphas.front();
  if (alphas.front() > job.options.penalty.alpha && !job.dual->border().empty()) {
    own.emplace(job.data, weakest, Precision::standard, job.pool);
  }
  RowErrors errors = in_double(job, own ? *own : *job.dual, alphas);
  if (errors || job.precision == Precision::standard) return errors;
  // Rounding grows with the root of a run's range.
  constexpr double kWidestWhitened = 1e6;
  errors.emplace();
  for (const AlphaRun& run : runs_of(alphas, kWidestWhitened)) {
    RowErrors some = by_whitening(job, *job.dual, run.alphas);
    if (!some) return std::nullopt;
    std::ranges::move(*some, std::back_inserter(*errors));
  }
  return errors;
}

}  // namespace gramfit::detail

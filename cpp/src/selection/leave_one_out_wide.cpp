// Leave-one-out from the products of the rows.
#include <algorithm>
#include <cmath>
#include <utility>

#include "selection/leave_one_out_routes.hpp"
#include "selection/ridge_pencil.hpp"
#include "solvers/dual.hpp"

namespace gramfit::detail {
namespace {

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
  VectorBuffer items(n, operands.count());
  items.transpose(operands, 0, operands.count());
  form.rotate(items.out(), operands.count(), job.pool);
  operands.transpose(items, 0, n);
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
RowErrors in_double(const LeaveOneOut& job, const Dual& dual, std::span<const double> alphas) {
  const Index n = job.data.rows();
  const Index count = std::ssize(alphas);
  Cholesky matrix(n);
  double trace = 0;
  {
    const Symmetric products = dual.row_products();
    for (Index i = 0; i < n; ++i) std::copy_n(products.row(i).high, i + 1, matrix.row(i));
    for (Index i = 0; i < n; ++i) trace += matrix.row(i)[i];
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
  job.pool.split(count, 1 + 100'000 / (n * operands.count()), [&](Range some) {
    for (Index k = some.begin; k < some.end; ++k) {
      const VectorBuffer own = solve_projected(factors[k], operands, dual, free);
      for (Index v = 0; v < own.count(); ++v) std::copy_n(own[v], n, solved[v * count + k]);
    }
  });

  return tally_rows(job, count, n * (n + count * (3 + operands.count())), [&](Tally& tally) {
    VectorBuffer coordinates(n, kBlockRows);
    VectorBuffer products(count, kBlockRows);
    VectorBuffer explained = products;
    VectorBuffer& gains = tally.gains();
    const Array zeros(kBlockRows);
    const auto multiply = [&](Index v) {
      pencil_kernels().combine(
          {solved[v * count], solved.stride(), 1, coordinates.vectors(), products.out()});
      job.pool.poll();
    };
    while (tally.next_block()) {
      const Range rows = tally.rows();
      coordinates.clear();
      for (Index i = 0; i < rows.size(); ++i) coordinates[rows.begin + i][i] = 1;
      form.rotate(coordinates.out(), rows.size(), job.pool);
      explained.clear();
      for (Index v = 0; v < free; ++v) {
        multiply(v);
        for (Index k = 0; k < count; ++k) {
          for (Index i = 0; i < kBlockRows; ++i) explained[k][i] += products[k][i] * products[k][i];
        }
      }
      for (Index k = 0; k < count; ++k) {
        factors[k].norms(coordinates.vectors(), gains[k]);
        for (Index i = 0; i < kBlockRows; ++i) {
          const double weight = tally.weights()[i];
          const double remainder = gains[k][i] - explained[k][i];
          const bool counts = weight > 0 && remainder >= kLeastRemainder * gains[k][i];
          // The products are the residuals, in the place of fitted values of zeros.
          gains[k][i] = counts ? -1 / (job.unit * remainder * std::sqrt(weight)) : 0;
        }
      }
      tally.note_refits();
      for (Index t = 0; t < job.data.targets(); ++t) {
        multiply(free + t);
        tally.add(t, zeros.data(), products.vectors());
      }
    }
  });
}

/// In double-double, at O(rows^3) for each alpha. Row i's residual for the target that is one in
/// row i alone is one less its leverage.
RowErrors in_extended(const LeaveOneOut& job, Dual& dual, std::span<const double> alphas) {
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

}  // namespace

RowErrors errors_of_wide(const LeaveOneOut& job, std::span<const double> alphas) {
  Options weakest = job.options;
  weakest.penalty.alpha = alphas.front();
  Dual dual(job.data, weakest, job.precision, job.pool);
  // Most alphas of a wide grid are large enough for double.
  RowErrors errors = in_double(job, dual, alphas);
  return errors || job.precision == Precision::standard ? errors : in_extended(job, dual, alphas);
}

}  // namespace gramfit::detail

#include "problem/conditioning.hpp"

#include <cmath>
#include <numeric>

#include "linalg/cholesky.hpp"

namespace gramfit::detail {
namespace {

/// The Hessian scaled to a unit diagonal.
Cholesky scaled_hessian(const Subproblem& subproblem, WorkingSet::Positions positions) {
  Cholesky matrix(std::ssize(positions));
  subproblem.set->products(positions, 0, matrix.vectors());
  Array scales;
  for (Index i = 0; i < matrix.size(); ++i) {
    scales.push_back(1 / std::sqrt(subproblem.kkt.curvature(subproblem.terms[positions[i]])));
    for (Index j = 0; j < i; ++j) matrix.row(i)[j] *= scales[i] * scales[j];
    matrix.row(i)[i] = 1;
  }
  return matrix;
}

}  // namespace

Subproblem subproblem_of(const CoordinateProblem& problem, const Penalty& penalty,
                         std::span<const Index> columns) {
  const std::vector<Term> terms = terms_of(problem.statistics(), penalty);
  Subproblem subproblem(problem, 0, {problem.statistics(), 0, terms, penalty});
  subproblem.choose({columns.begin(), columns.end()}, terms);
  return subproblem;
}

double conditioning_error(const Subproblem& subproblem, WorkingSet::Positions positions,
                          ThreadPool& pool) {
  if (positions.size() < 2) return 0;
  Cholesky factor = scaled_hessian(subproblem, positions);
  return factor.factor(kEpsilon, pool) ? kEpsilon / factor.least_eigenvalue() : 1;
}

std::optional<Index> numerical_rank(const Subproblem& subproblem, Index most, ThreadPool& pool) {
  std::vector<Index> all(subproblem.columns.size());
  std::iota(all.begin(), all.end(), 0);
  const Cholesky matrix = scaled_hessian(subproblem, all);
  Cholesky factor(0);
  std::vector<Index> kept;
  Array row;
  for (Index i = 0; i < matrix.size() && factor.size() < most; ++i) {
    pool.poll();
    row.clear();
    for (const Index j : kept) row.push_back(matrix.row(i)[j]);
    row.push_back(1);
    if (!factor.append(row.data(), kDependentPivot)) continue;
    const Index last = std::ssize(kept);
    if (std::pow(factor.row(last)[last], 2) < kIndependentPivot) return std::nullopt;
    kept.push_back(i);
  }
  return factor.size();
}

}  // namespace gramfit::detail

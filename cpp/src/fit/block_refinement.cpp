#include "fit/block_refinement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/factor.hpp"
#include "problem/conditioning.hpp"
#include "problem/relations.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {
namespace {

/// A step may move the fitted values by this fraction of the residuals' norm.
constexpr double kNegligibleStep = 1e-4;
constexpr Index kFewColumns = 16;

}  // namespace

std::vector<Index> numeric_block(const Statistics& statistics, std::span<const Index> suspects) {
  std::vector<Index> numeric;
  std::vector<Index> dense;
  for (const Index j : suspects) {
    const double mean_square =
        statistics.squares[j] / statistics.weight + std::pow(statistics.centre.high[j], 2);
    const double mean = std::sqrt(std::max(mean_square - statistics.variance[j], 0.0));
    if (statistics.constant[j] || std::abs(mean_square - mean) <= 1e-9 * mean) continue;  // 0 or 1
    numeric.push_back(j);
    // In a column that fills a fraction f of the rows, mean^2 / mean_square is at most f.
    if (mean * mean > mean_square / 5) dense.push_back(j);
  }
  return std::ssize(numeric) <= kFewColumns ? numeric : dense;
}

std::vector<Index> ridge_block(const Statistics& statistics, const Penalty& penalty) {
  // Any other column has enough curvature from its ridge alone.
  const std::vector<Index> weak =
      weakly_penalised(statistics, penalty, 4 * kEpsilon / kAcceptedError);
  return std::ssize(weak) <= kFewColumns ? weak : numeric_block(statistics, weak);
}

double refine_numeric_block(const ColumnProblem& problem, const Options& options,
                            std::span<const Index> block, Fit& fit, ThreadPool& pool) {
  const Statistics& statistics = problem.statistics();
  const Penalty& penalty = options.penalty;
  const Index size = std::ssize(block);
  if (size < 2 || size >= statistics.rows - 1) return 0;
  const Subproblem subproblem = subproblem_of(problem, penalty, block);
  std::vector<Index> positions(size);
  std::iota(positions.begin(), positions.end(), 0);
  if (is_accepted(conditioning_error(subproblem, positions, pool))) return 0;

  const Symmetric products = problem.extended_products(block);
  System system{products, {}, {}, std::vector<bool>(size)};
  for (const Index j : block) {
    const Term& term = subproblem.terms[subproblem.position[j]];
    const double offset = statistics.centre.high[j] * std::sqrt(statistics.weight);
    system.ridge.push_back(subproblem.kkt.l2(term));
    system.rounding.push_back(rounding_error(statistics.epsilon[j]) *
                              std::hypot(term.norm, offset));
  }
  const auto factor = Factor::extended(system, pool);
  const ExtendedColumns columns = problem.extended_columns();
  double worst = 0;
  for (Index t = 0; Solution& model : fit.targets) {
    Array coef(model.coef.begin(), model.coef.end());
    ExtendedVector residuals = columns.target(t);
    residuals.add(-1.0, columns.predictions(coef));
    ExtendedVector gradient(size);
    for (Index a = 0; a < size; ++a) {
      gradient.set(a, dot(columns.feature(block[a]), residuals) -
                          Extended::product(system.ridge[a], coef[block[a]]));
    }
    ExtendedVector step = factor->solve(gradient);
    factor->remove_null_part(step);
    const double moved = dot(step, products * step).high;
    if (model.iterations < options.descent.max_iter && moved > 0)
      worst = std::max(worst, moved / (model.rss + 1e-8 * model.tss));
    for (Index a = 0; a < size; ++a) coef[block[a]] += step.high[a];
    const Solution refined = problem.solution(t++, coef);
    std::tie(model.coef, model.intercept, model.correction, model.rss) =
        std::tie(refined.coef, refined.intercept, refined.correction, refined.rss);
  }
  // Iterating takes columns that agree to about nine digits for dependent.
  if (!fit.collinear.empty() &&
      numerical_rank(subproblem, statistics.rows, pool) != factor->rank()) {
    const bool independent = factor->rank() == std::ssize(fit.collinear);
    const Index varying = std::ranges::count(statistics.constant, false);
    for (Solution& model : fit.targets) model.rank = independent ? varying : Solution::kUnknownRank;
    if (independent) {
      fit.collinear.clear();
      fit.domain =
          varying < statistics.features() ? std::optional(domain_of(statistics, {})) : std::nullopt;
    }
  }
  return kAcceptedError * std::sqrt(worst) / kNegligibleStep;
}

}  // namespace gramfit::detail

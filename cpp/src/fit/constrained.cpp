#include "fit/constrained.hpp"

#include <algorithm>
#include <cmath>

#include "data/rounding.hpp"
#include "linalg/factor.hpp"
#include "penalty/penalty.hpp"
#include "problem/relations.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMostFactored = 2000;

/// The columns whose gradient is zero to within rounding.
std::vector<Index> free_columns(const CoordinateProblem& problem, Index target,
                                const Solution& model, const Penalty& penalty) {
  const Statistics& statistics = problem.statistics();
  const Index p = statistics.features();
  const Array correlation = problem.correlation(target, {model.coef.begin(), model.coef.end()});
  double size = std::sqrt(statistics.squares[p + target]);
  for (Index j = 0; j < p; ++j) size += std::sqrt(statistics.squares[j]) * std::abs(model.coef[j]);
  std::vector<Index> columns;
  for (Index j = 0; j < p; ++j) {
    const double noise = 1e-11 * size * std::sqrt(statistics.squares[j]);
    const auto [lower, upper] = bounds_of(penalty, j);
    const bool held = lower == upper || (model.coef[j] == lower && correlation[j] < -noise) ||
                      (model.coef[j] == upper && correlation[j] > noise);
    if (!statistics.constant[j] && !held) columns.push_back(j);
  }
  return columns;
}

/// Returns the dependences among some columns, and notes those that take part.
std::vector<Array> dependences_among(std::span<const Index> columns,
                                     const CoordinateProblem& problem,
                                     std::vector<Index>& collinear, ThreadPool& pool) {
  const Statistics& statistics = problem.statistics();
  const Symmetric products = problem.extended_products(columns);
  System system{
      products, std::vector<double>(columns.size()), {}, std::vector<bool>(columns.size())};
  // Products in double hide whatever is below the root of their precision.
  const double hidden = problem.precision() == Precision::standard ? 1e-7 : 0;
  for (const Index j : columns) {
    const double norm = std::sqrt(statistics.squares[j]);
    const double length =
        std::hypot(norm, std::sqrt(statistics.weight) * statistics.centre.high[j]);
    system.rounding.push_back(rounding_error(statistics.epsilon[j]) * length + hidden * norm);
  }
  const auto factor = Factor::of(system, pool);
  for (const Index a : factor->collinear()) collinear.push_back(columns[a]);
  std::vector<Array> dependences;
  for (const Array& short_form : factor->dependences()) {
    Array& dependence = dependences.emplace_back(statistics.features());
    for (Index a = 0; a < std::ssize(columns); ++a) dependence[columns[a]] = short_form[a];
  }
  return dependences;
}

}  // namespace

void find_free_dependence(Fit& fit, const CoordinateProblem& problem, const Penalty& penalty,
                          ThreadPool& pool) {
  const Statistics& statistics = problem.statistics();
  std::vector<Array> dependences;
  for (Index t = 0; t < statistics.targets() && fit.collinear.empty(); ++t) {
    const std::vector<Index> columns = free_columns(problem, t, fit.targets[t], penalty);
    const Index count = std::ssize(columns);
    if (count > 1 && count <= kMostFactored) {
      dependences = dependences_among(columns, problem, fit.collinear, pool);
    } else if (count > statistics.rows) {
      fit.collinear = columns;
    }
  }
  if (!dependences.empty() || std::ranges::count(statistics.constant, true) > 0)
    fit.domain = domain_of(statistics, dependences);
}

}  // namespace gramfit::detail

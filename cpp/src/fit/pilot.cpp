#include "fit/pilot.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/double_factor.hpp"
#include "moments/accumulate.hpp"
#include "problem/model_moments.hpp"
#include "support/random.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// One row from each of `count` equal parts.
Dataset spread_rows(const Dataset& data, Range rows, Index count, ThreadPool& pool) {
  const Index step = rows.size() / count;
  std::vector<Index> chosen;
  for (const double random : random_vector(count, 0)) {
    const auto offset = static_cast<Index>(std::abs(random) * static_cast<double>(step - 1));
    chosen.push_back(rows.begin + step * std::ssize(chosen) + offset);
  }
  return data.take(chosen, pool);
}

std::vector<Relation> relations_in(const Dataset& sample, ThreadPool& pool) {
  const MomentsData sums = accumulate(sample, {0, sample.rows()}, Precision::extended, pool);
  const auto factor = Factor::extended(ModelMoments(sums, true).system({}), pool);
  std::vector<Relation> relations;
  for (const Array& factors : factor->dependences()) {
    // Only short factors, such as whole numbers, can make a sum that is exact in double.
    const auto is_short = [](double value) { return value == static_cast<float>(value); };
    if (!std::ranges::all_of(factors, is_short)) continue;
    const double total = dot(ExtendedVector(factors), sums.mean).high;
    const bool is_zero = total * total * sums.weight.high < 1e-30 * sums.squared_terms(factors);
    relations.push_back({factors, is_zero ? 0 : total});
  }
  return relations;
}

}  // namespace

Pilot pilot_of(const Dataset& data, Range rows, const Options& options, double floor, Index most,
               ThreadPool& pool) {
  const Index p = data.features();
  const Index count = 2 * p + 64;
  const double work = static_cast<double>(rows.size()) * std::pow(p + 16, 2);
  if (p < 2 || data.x().dense() == nullptr || rows.size() < tuning::kRowsPerPilotRow * count ||
      work < tuning::kWorthAPilot)
    return {};
  const Dataset sample = spread_rows(data.with_target(0), rows, count, pool);
  Penalty penalty = options.penalty;
  if (penalty.kind == Penalty::Kind::ridge)
    penalty.alpha *= static_cast<double>(count) / static_cast<double>(rows.size());
  // A sample's least eigenvalue is too low by about this factor (Marchenko and Pastur).
  const double bias =
      std::pow(1 - std::sqrt(static_cast<double>(p) / static_cast<double>(count)), 2);
  try {
    const MomentsData sums = accumulate(sample, {0, count}, Precision::standard, pool);
    if (sums.rows < count - p / 2) return {};
    const ModelMoments model(sums, options.fit_intercept);
    DoubleFactor factor(model.system(penalty));
    if (!factor.factor_semidefinite(pool)) return {.needs_extended = true};
    if (factor.least_eigenvalue() > Factor::kLeastEigenvalue * bias) return {};
    Pilot pilot;
    if (!DoubleFactor(model.system({})).factor(DoubleFactor::kLeastToRefine, pool))
      pilot.relations = relations_in(sample, pool);
    if (std::ssize(pilot.relations) > 2 + p / 4) return {.needs_extended = true};
    const std::vector<Array> known = null_vectors(pilot.relations, options.fit_intercept);
    pilot.needs_extended = !factor.weak_directions(floor * bias, most, known);
    return pilot;
  } catch (const BadValue&) {
    return {};  // the pass over all the rows will name the cell
  }
}

}  // namespace gramfit::detail

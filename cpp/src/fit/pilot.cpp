#include "fit/pilot.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/double_factor.hpp"
#include "moments/accumulate.hpp"
#include "moments/relation.hpp"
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

}  // namespace

bool pilot_needs_extended(const Dataset& data, Range rows, const Options& options, double floor,
                          Index most, ThreadPool& pool) {
  const Index p = data.features();
  const Index count = 2 * p + 64;
  const double work = static_cast<double>(rows.size()) * std::pow(p + 16, 2);
  if (p < 2 || data.x().dense() == nullptr || rows.size() < tuning::kRowsPerPilotRow * count ||
      work < tuning::kWorthAPilot)
    return false;
  const Dataset sample = spread_rows(data.with_target(0), rows, count, pool);
  Penalty penalty = options.penalty;
  if (penalty.kind == Penalty::Kind::ridge)
    penalty.alpha *= static_cast<double>(count) / static_cast<double>(rows.size());
  // A sample's least eigenvalue is too low by about this factor (Marchenko and Pastur).
  const double bias =
      std::pow(1 - std::sqrt(static_cast<double>(p) / static_cast<double>(count)), 2);
  try {
    const MomentsData sums = accumulate(sample, {0, count}, Precision::standard, pool);
    if (sums.rows < count - p / 2) return false;
    const ModelMoments model(sums, options.fit_intercept);
    DoubleFactor factor(model.system(penalty));
    if (!factor.factor_semidefinite(pool)) return true;
    if (factor.least_eigenvalue() > Factor::kLeastEigenvalue * bias) return false;
    return !factor.weak_directions(floor * bias, most,
                                   factors_of(suspected_relations(sums, factor)));
  } catch (const BadValue&) {
    return false;  // the pass over all the rows will name the cell
  }
}

}  // namespace gramfit::detail

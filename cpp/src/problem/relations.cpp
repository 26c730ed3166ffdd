#include "problem/relations.hpp"

#include <algorithm>
#include <cmath>

#include "data/rounding.hpp"
#include "penalty/penalty.hpp"
#include "support/random.hpp"

namespace gramfit::detail {
namespace {

/// A relation may be violated by this fraction of its terms' standard deviations, which allows for
/// rows far from the fitted ones.
constexpr double kRelativeTolerance = 1e-11;

double deviation(const Statistics& statistics, Index j) {
  return std::sqrt(statistics.squares[j] / statistics.weight);
}

/// The magnitude of a feature in an outlying row.
double extreme_magnitude(const Statistics& statistics, Index j) {
  return std::abs(statistics.centre.high[j]) + 8 * deviation(statistics, j);
}

/// A feature's contribution to the tolerance of a relation, for a coefficient of one.
double term_tolerance(const Statistics& statistics, Index j) {
  return kRelativeTolerance * deviation(statistics, j) +
         8 * rounding_error(statistics.epsilon[j]) * extreme_magnitude(statistics, j);
}

/// How far a constant feature may stray from its centre.
double constant_tolerance(const Statistics& statistics, Index j) {
  const double squares = statistics.squares[j];
  const double epsilon = statistics.epsilon[j];
  if (!is_constant(squares, statistics.centre.high[j], statistics.weight, epsilon)) {
    return 1e-5 * deviation(statistics, 0);  // a null principal component
  }
  const double furthest =
      deviation(statistics, j) * std::sqrt(static_cast<double>(statistics.rows));
  return std::max(term_tolerance(statistics, j) + furthest, epsilon == kExact ? 1e-6 : 1e-100);
}

}  // namespace

Domain domain_of(const Statistics& statistics, std::span<const Array> dependences, double slack) {
  const Index p = statistics.features();
  const auto rows = static_cast<double>(statistics.rows);
  std::vector<double> tolerances(p);
  for (Index j = 0; j < p; ++j) tolerances[j] = term_tolerance(statistics, j);

  // The relations are summed into one. Each is divided by its tolerance, so that units do not
  // matter, and multiplied by a random number, so that violations do not cancel.
  Domain domain{.factors = std::vector<double>(p)};
  const Array random = random_vector(p + std::ssize(dependences), p);
  const auto multiplier = [&](Index i) {
    domain.tolerance += 2 + random[i];
    return 2 + random[i];
  };
  for (Index d = 0; d < std::ssize(dependences); ++d) {
    double tolerance = 4 * slack * std::sqrt(rows / statistics.weight);
    for (Index j = 0; j < p; ++j) tolerance += std::abs(dependences[d][j]) * tolerances[j];
    kernels().add_scaled(domain.factors.data(), multiplier(p + d) / tolerance,
                         dependences[d].data(), p);
  }
  for (Index j = 0; j < p; ++j) {
    if (statistics.constant[j])
      domain.factors[j] = multiplier(j) / constant_tolerance(statistics, j);
    domain.size += std::abs(domain.factors[j]) * extreme_magnitude(statistics, j);
  }
  const Extended offset = -dot(ExtendedVector(domain.factors), statistics.centre);
  domain.offset = offset.high;
  domain.correction = offset.low;
  return domain;
}

Array random_coefficients(const Statistics& statistics) {
  Array coef = random_vector(statistics.features(), statistics.features());
  for (Index j = 0; j < statistics.features(); ++j) {
    coef[j] = statistics.constant[j] ? 0 : coef[j] / std::sqrt(statistics.squares[j]);
  }
  return coef;
}

std::vector<Index> weakly_penalised(const Statistics& statistics, const Penalty& penalty,
                                    double fraction) {
  const ColumnPenalties penalties(penalty, statistics.weight, statistics.variance);
  std::vector<Index> weak;
  for (Index j = 0; j < statistics.features(); ++j) {
    if (penalties.l2[j] < fraction * statistics.squares[j] && !statistics.constant[j])
      weak.push_back(j);
  }
  return weak;
}

}  // namespace gramfit::detail

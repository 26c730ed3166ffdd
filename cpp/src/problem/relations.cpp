#include "problem/relations.hpp"

#include <algorithm>
#include <cmath>

#include "data/rounding.hpp"
#include "support/random.hpp"

namespace gramfit::detail {
namespace {

/// A relation may be out by this fraction of its terms' deviations, which leaves room for rows that
/// lie far from the fitted ones.
constexpr double kDrift = 1e-11;

double deviation(const Statistics& statistics, Index j) {
  return std::sqrt(statistics.squares[j] / statistics.weight);
}

/// Of a feature's cell in an outlying row.
double size(const Statistics& statistics, Index j) {
  return std::abs(statistics.centre.high[j]) + 8 * deviation(statistics, j);
}

/// How far from zero the term of a feature can take a relation that holds, for a factor of one.
double allowance(const Statistics& statistics, Index j) {
  return kDrift * deviation(statistics, j) +
         8 * rounding_error(statistics.epsilon[j]) * size(statistics, j);
}

/// How far a constant feature may stray from its centre.
double leeway(const Statistics& statistics, Index j) {
  const double squares = statistics.squares[j];
  const double epsilon = statistics.epsilon[j];
  if (!is_constant(squares, statistics.centre.high[j], statistics.weight, epsilon)) {
    return 1e-5 * deviation(statistics, 0);  // a null component, beside the first
  }
  const double furthest =
      deviation(statistics, j) * std::sqrt(static_cast<double>(statistics.rows));
  return std::max(allowance(statistics, j) + furthest, epsilon == kExact ? 1e-6 : 1e-100);
}

}  // namespace

Domain domain_of(const Statistics& statistics, std::span<const Array> dependences, double slack) {
  const Index p = statistics.features();
  const auto rows = static_cast<double>(statistics.rows);
  std::vector<double> allowances(p);
  for (Index j = 0; j < p; ++j) allowances[j] = allowance(statistics, j);

  // Each relation is divided by its own tolerance, so that units do not matter, and multiplied by a
  // random amount, so that breaches do not cancel.
  Domain domain{.factors = std::vector<double>(p)};
  const Array random = random_vector(p + std::ssize(dependences), p);
  const auto amount = [&](Index i) {
    domain.tolerance += 2 + random[i];
    return 2 + random[i];
  };
  for (Index d = 0; d < std::ssize(dependences); ++d) {
    double tolerance = 4 * slack * std::sqrt(rows / statistics.weight);
    for (Index j = 0; j < p; ++j) tolerance += std::abs(dependences[d][j]) * allowances[j];
    kernels().add_scaled(domain.factors.data(), amount(p + d) / tolerance, dependences[d].data(),
                         p);
  }
  for (Index j = 0; j < p; ++j) {
    if (statistics.constant[j]) domain.factors[j] = amount(j) / leeway(statistics, j);
    domain.size += std::abs(domain.factors[j]) * size(statistics, j);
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

}  // namespace gramfit::detail

#include "selection/held_out.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace gramfit::detail {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

double test_error(const MomentsData& test, Index target, const Point& point) {
  if (test.rows == 0) return kNaN;
  const ExtendedVector coef(point.coef(test.features()));
  const double bias = (test.target_mean(target) - dot(coef, test.mean) - point.intercept).high;
  return std::max((test.residual_squares(target, coef) / test.weight).high, 0.0) + bias * bias;
}

/// The mean squared errors of models on all the rows of some data. `medians`, if any, are taken
/// from the columns of [X y] before anything is rounded.
std::vector<double> test_errors(const Dataset& test, const Array& weights, double total_weight,
                                const std::vector<double>& medians, Index target,
                                std::span<const Point> points) {
  const Range rows{0, test.rows()};
  const Index n = test.rows();
  const Index p = test.features();
  const double* origin = medians.empty() ? nullptr : medians.data();
  Array y(padded(n));
  test.y().read_columns(rows, {target, target + 1}, origin != nullptr ? origin + p : nullptr,
                        y.data(), 0);
  std::vector<double> errors;
  // The kernel reads the rows once for four models.
  for (Index b = 0; 4 * b < std::ssize(points); ++b) {
    const Range some = piece(b, 4, std::ssize(points));
    Array coefs;
    for (Index k = some.begin; k < some.end; ++k) {
      const Array coef = points[k].coef(p);
      coefs.insert(coefs.end(), coef.begin(), coef.end());
    }
    Array fitted(some.size() * n);
    test.x().multiply(rows, {0, p}, origin, {coefs.data(), p, some.size()},
                      {fitted.data(), n, some.size()});
    for (Index k = 0; k < some.size(); ++k) {
      Extended intercept = points[some.begin + k].intercept;
      if (origin != nullptr) {
        intercept += dot({origin, nullptr}, {&coefs[k * p], nullptr}, p) - origin[p + target];
      }
      double squares = 0;
      for (Index i = 0; i < n; ++i) {
        const double residual = y[i] - intercept.high - fitted[k * n + i];
        squares += weights[i] > 0 ? weights[i] * residual * residual : 0;
      }
      errors.push_back(total_weight > 0 ? squares / total_weight : kNaN);
    }
  }
  return errors;
}

}  // namespace

ErrorTable::Test test_on(const Dataset& data, std::span<const Index> rows, ThreadPool& pool) {
  if (rows.empty()) {
    return {0,
            [](Index, std::span<const Point> points) { return std::vector(points.size(), kNaN); }};
  }
  const Dataset test = data.take(rows, pool);
  Array weights(padded(test.rows()));
  test.read_weights({0, test.rows()}, weights.data());
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> medians;
  if (total > 0 &&
      (test.x().sparse() == nullptr || test.has_integers_beyond(kLargeBits, {0, test.rows()})))
    medians = test.sample({0, test.rows()}).medians;
  return {total, [=](Index target, std::span<const Point> points) {
            return test_errors(test, weights, total, medians, target, points);
          }};
}

ErrorTable::Test test_on(const MomentsData& test) {
  return {test.weight.high, [&test](Index target, std::span<const Point> points) {
            std::vector<double> errors;
            for (const Point& point : points) errors.push_back(test_error(test, target, point));
            return errors;
          }};
}

}  // namespace gramfit::detail

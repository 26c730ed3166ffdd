#include "fit/precision.hpp"

#include <algorithm>

#include "moments/accumulate.hpp"
#include "moments/sparse_gram.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {
namespace {

/// Below this fraction of the terms that it is the difference of, a residual sum of squares keeps
/// fewer than ten digits.
constexpr double kLeastResidualFraction = 1e-6;
/// Below this share the residuals are only the data's own rounding, and have no digits to keep.
constexpr double kRoundingFraction = 1e-26;

bool goes_straight_to_extended(const Dataset& data, Range rows, const Options& options) {
  const Index vectors = data.features() + data.targets() + 1;
  const bool small = rows.size() <= 500'000 / (vectors * (data.features() + 16));
  const bool singular = !is_penalised(options.penalty) && rows.size() <= data.features();
  return small || singular || suits_sparse_gram(data);
}

double residual_fraction(const MomentsData& sums, Index target, const ExtendedVector& coef) {
  const double terms = sums.yy.high[target] + sums.squared_terms(coef.high);
  return terms > 0 ? sums.residual_squares(target, coef).high / terms : 1;
}

}  // namespace

bool is_nearly_exact(const MomentsData& sums, const Fit& fit) {
  for (Index t = 0; t < sums.targets(); ++t) {
    const Solution& model = fit.targets[t];
    const double terms = sums.yy.high[t] + sums.squared_terms(model.coef);
    if (model.rss < kLeastResidualFraction * terms) return true;
  }
  return false;
}

bool restore_residuals(const Dataset& data, Range rows, std::span<const ExtendedVector> coefs,
                       MomentsData& sums, ThreadPool& pool) {
  std::vector<ExtendedVector> rounded;
  bool needed = false;
  for (Index t = 0; t < sums.targets(); ++t) {
    rounded.emplace_back(coefs[t].high);
    needed = needed || residual_fraction(sums, t, rounded[t]) < kLeastResidualFraction;
  }
  if (!needed) return true;
  const std::vector<double> squares = residual_squares(data, rows, sums, rounded, pool);
  bool restored = true;
  for (Index t = 0; t < sums.targets(); ++t) {
    sums.yy.set(t, sums.yy[t] - sums.residual_squares(t, rounded[t]) + squares[t]);
    const double fraction = residual_fraction(sums, t, rounded[t]);
    restored = restored && (fraction <= kRoundingFraction || fraction >= kEpsilon);
  }
  return restored;
}

Measurement measure(const Dataset& data, Range rows, const Options& options, ThreadPool& pool) {
  if (!goes_straight_to_extended(data, rows, options)) {
    auto sums = std::make_shared<MomentsData>(accumulate(data, rows, Precision::standard, pool));
    if (sums->rows == 0) return {sums, std::nullopt};
    auto coefficients = solve_normal_equations({*sums, options.fit_intercept}, options, true, pool);
    if (coefficients && (restore_residuals(data, rows, coefficients->of_targets, *sums, pool) ||
                         is_penalised(options.penalty))) {
      return {sums, std::move(coefficients)};
    }
  }
  return {std::make_shared<MomentsData>(accumulate(data, rows, Precision::extended, pool)),
          std::nullopt};
}

}  // namespace gramfit::detail

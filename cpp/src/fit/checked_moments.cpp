#include "fit/checked_moments.hpp"

#include <algorithm>

#include "moments/accumulate.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {
namespace {

/// Below this share the residuals are only the data's own rounding, and have no digits to keep.
constexpr double kRoundingFraction = 1e-26;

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

Attempt<CheckedMoments> checked_moments(const Dataset& data, Range rows, Precision precision,
                                        const Options& options, ThreadPool& pool) {
  auto sums = std::make_shared<MomentsData>(accumulate(data, rows, precision, pool));
  if (precision == Precision::extended || sums->rows == 0) return {{sums, std::nullopt}, 0};
  auto solved = solve_normal_equations({*sums, options.fit_intercept}, precision, options, pool);
  if (!solved) return {};
  const bool restored = restore_residuals(data, rows, solved->of_targets, *sums, pool);
  if (!restored && !is_penalised(options.penalty)) return {};
  return {{sums, std::move(solved)}, 0};
}

}  // namespace gramfit::detail

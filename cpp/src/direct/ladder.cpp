#include "direct/ladder.hpp"

#include <algorithm>

#include "model/objective.hpp"
#include "moments/accumulate.hpp"
#include "moments/sparse_gram.hpp"

namespace gramfit::detail {
namespace {

/// Below this share of the terms that it is the difference of, a residual sum of squares keeps
/// fewer than ten digits.
constexpr double kLeastResidualShare = 1e-6;
/// Below this share the residuals are only the data's own rounding, and have no digits to keep.
constexpr double kRoundingShare = 1e-26;

bool goes_straight_to_extended(const Dataset& data, Range rows, const Options& options) {
  const Index lines = data.features() + data.targets() + 1;
  const bool small = rows.size() <= 500'000 / (lines * (data.features() + 16));
  const bool singular = !is_penalised(options.penalty) && rows.size() <= data.features();
  return small || singular || suits_sparse_gram(data);
}

double residual_share(const Sums& sums, Index target, const ExtendedVector& coef) {
  const double terms = sums.yy.high[target] + sums.squared_terms(coef.high);
  return terms > 0 ? sums.residual_squares(target, coef).high / terms : 1;
}

}  // namespace

bool is_nearly_exact(const Sums& sums, const Fit& fit) {
  for (Index t = 0; t < sums.targets(); ++t) {
    const Solution& model = fit.targets[t];
    const double terms = sums.yy.high[t] + sums.squared_terms(model.coef);
    if (model.rss < kLeastResidualShare * terms) return true;
  }
  return false;
}

bool restore_residuals(const Dataset& data, Range rows, std::span<const ExtendedVector> coefs,
                       Sums& sums, Team& team) {
  std::vector<ExtendedVector> rounded;
  bool needed = false;
  for (Index t = 0; t < sums.targets(); ++t) {
    rounded.emplace_back(coefs[t].high);
    needed = needed || residual_share(sums, t, rounded[t]) < kLeastResidualShare;
  }
  if (!needed) return true;
  const std::vector<double> squares = residual_squares(data, rows, sums, rounded, team);
  bool restored = true;
  for (Index t = 0; t < sums.targets(); ++t) {
    sums.yy.set(t, sums.yy[t] - sums.residual_squares(t, rounded[t]) + squares[t]);
    const double share = residual_share(sums, t, rounded[t]);
    restored = restored && (share <= kRoundingShare || share >= kEpsilon);
  }
  return restored;
}

Measurement measure(const Dataset& data, Range rows, const Options& options, Team& team) {
  if (!goes_straight_to_extended(data, rows, options)) {
    auto sums = std::make_shared<Sums>(accumulate(data, rows, Precision::plain, team));
    if (sums->rows == 0) return {sums, std::nullopt};
    auto coefficients = solve_normal_equations({*sums, options.fit_intercept}, options, true, team);
    if (coefficients && (restore_residuals(data, rows, coefficients->of_targets, *sums, team) ||
                         is_penalised(options.penalty))) {
      return {sums, std::move(coefficients)};
    }
  }
  return {std::make_shared<Sums>(accumulate(data, rows, Precision::extended, team)), std::nullopt};
}

}  // namespace gramfit::detail

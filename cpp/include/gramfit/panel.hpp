// Least squares with absorbed fixed effects, with instruments, or with both.
#pragma once

#include <optional>
#include <vector>

#include "gramfit/factors.hpp"
#include "gramfit/fit.hpp"
#include "gramfit/inference.hpp"

namespace gramfit {

/// The columns of X are the exogenous regressors, then the endogenous ones, then the instruments.
struct PanelModel {
  /// Each level of each has an effect of its own.
  std::vector<FactorView> factors = {};
  Index endogenous = 0;
  Index instruments = 0;
  /// Factors take the place of an intercept, so with any this is ignored.
  bool fit_intercept = true;
};

struct AbsorbedFactor {
  /// NaN for a level with no row of positive weight. The first factor carries the constant. The
  /// others' effects average zero within each set of rows that it connects them to.
  std::vector<double> effects;
  /// The levels that are left once the singletons are gone.
  Index levels = 0;
};

struct PanelFit {
  /// The coefficients that the data does not determine are NaN. `rows` leaves out the singletons.
  /// `tss`, `ess` and R² count what the effects explain, but `df_model` and F are of the regressors
  /// alone. With instruments, the residuals use the actual regressors, and there is no likelihood.
  Summary summary;

  /// A prediction is `intercept + x coef` plus the row's effects. Unlike the summary's, these are
  /// all finite: an absorbed regressor has zero, and collinear ones the solution of least norm.
  std::vector<double> coef;
  double intercept = 0;
  std::vector<AbsorbedFactor> factors;
  /// Over the regressors, and then the indicators of each factor. Empty if the fit determines the
  /// prediction for every row whose levels it has seen.
  std::optional<Domain> domain;

  /// Rows that are alone in a level, or become so once the others are gone. They are fitted
  /// exactly.
  Index singletons = 0;
  /// How many levels nesting or disconnection makes redundant, beyond one of each later factor.
  Index redundant = 0;
  /// The share of what the effects leave of y that the regressors explain.
  double within_r2 = WaldTest::kNaN;
  /// For each regressor, a factor within whose levels it never varies, or -1.
  std::vector<Index> constant_within;

  /// For each endogenous regressor, the test that the instruments do not explain it.
  std::vector<WaldTest> first_stage;
  /// Sargan's chi-squared for the over-identifying restrictions, and the Wu-Hausman test that the
  /// endogenous regressors are exogenous. Both assume the classical covariance.
  double sargan = WaldTest::kNaN;
  Index sargan_df = 0;
  WaldTest wu_hausman = {};

  Plan plan = {};
};

/// For one target. The answer is that of the regression on every level's indicator, to within 1e-8.
/// Throws `InvalidInput` if that cannot be reached, if the instruments do not identify the
/// coefficients, and for `Covariance::hc2` and `hc3`.
PanelFit fit_panel(const Data& data, const PanelModel& model, const ErrorModel& errors = {},
                   const Execution& execution = {});

}  // namespace gramfit

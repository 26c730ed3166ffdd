// Standard errors that allow for unequal variances, or for dependence between rows.
#pragma once

#include <memory>

#include "inference/dependence.hpp"
#include "inference/estimates.hpp"
#include "inference/regression.hpp"
#include "inference/regression_rows.hpp"

namespace gramfit::detail {

/// For any estimator, given its classical summary, whose estimates' loadings are in the coordinates
/// of `rows`. Returns the robust estimates before any small-sample factor, and notes in the summary
/// what it finds on the way. There must be a coordinate, and a residual degree of freedom.
EstimatesData sandwich(const RegressionRows& rows, const Dependence& dependence, Summary& summary,
                       ThreadPool& pool);

/// Gives the summary those estimates, times `correction`, and their errors and t values; but not F.
void set_robust_errors(Summary& summary, EstimatesData estimates, double correction,
                       ThreadPool& pool);

/// Of a regression whose basis and residual are combinations of the data's columns, as `whole`
/// centres them. They refer to all the arguments but `residual` and `data`.
RegressionRows rows_of(const Regression& whole, const Combinations& basis,
                       const Combinations& residual, const Dataset& data, ThreadPool& pool);

/// The parameters of effects that were taken out of the data before the fit.
struct Absorbed {
  Index parameters = 0;
  /// Those of them in factors that are nested in the clusters.
  Index nested = 0;
};

/// A target's summary under any covariance. `data` is what the regression was fitted to.
Summary robust_summary(const std::shared_ptr<const Regression>& model, Index target,
                       const Dataset& data, const Dependence& dependence, ThreadPool& pool);

/// The same from any rows. `data` holds those of the model's first columns that may be indicators.
Summary robust_summary(const std::shared_ptr<const Regression>& model, Index target,
                       const RegressionRows& rows, const Dataset& data,
                       const Dependence& dependence, Absorbed absorbed, ThreadPool& pool);

}  // namespace gramfit::detail

#include "gramfit/robust.hpp"

#include <cmath>

#include "fit/reweighting.hpp"
#include "fit/scores.hpp"
#include "inference/regression.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

namespace {

/// The H1 covariance is that of least squares, with another dispersion in the place of sigma.
Summary summary_of(const std::shared_ptr<const Regression>& design, Index target,
                   const Solution& model, double scale, double dispersion) {
  Summary s = classical_summary(design, target);
  s.coef = model.coef;
  if (design->intercept) s.coef.insert(s.coef.begin(), model.intercept);
  s.rss = model.rss;
  s.ess = s.tss - s.rss;
  s.r2 = model.r2;
  s.adjusted_r2 = model.adjusted_r2;
  s.sigma = scale;
  s.f = s.log_likelihood = s.aic = s.bic = kNaN;
  s.exact = std::isnan(dispersion);
  std::vector<double> errors = design->spreads;
  for (double& error : errors) error *= dispersion;
  set_errors(s, errors);

  auto estimates = std::make_shared<EstimatesData>(s.estimates.data());
  estimates->coef = ExtendedVector(s.coef);
  estimates->standard_error = s.standard_error;
  estimates->scale = dispersion;
  estimates->exact = s.exact;
  // An identity that is written out tells tests that no sum of squares lies behind them.
  estimates->middle.emplace(estimates->dimension);
  for (Index i = 0; i < estimates->dimension; ++i) estimates->middle->set(i, i, 1.0);
  estimates->noise.resize(estimates->dimension);
  s.estimates = Estimates(std::move(estimates));
  return s;
}

}  // namespace

void validate_robust(const RobustOptions& options) {
  const double threshold = options.threshold.value_or(1);
  require(threshold > 0 && std::isfinite(threshold), Subject{"threshold"}, "is ", threshold,
          Remedy{"Give a finite number above 0"});
  // Below the median residual, the bisquare would reject most rows, or all.
  require(options.loss == Loss::huber || threshold >= 1, Subject{"threshold"}, "is ", threshold,
          Remedy{"Give the bisquare at least 1"});
  require(options.tol >= 0 && options.tol < 1, Subject{"tol"}, "is ", options.tol,
          Remedy{"Give a number from 0 to below 1"});
  require(options.max_iter > 0, Subject{"max_iter"}, "is ", options.max_iter,
          Remedy{"Give at least 1"});
}

RobustFit fit_robust(const Data& data, const RobustOptions& options, const Execution& execution) {
  validate_robust(options);
  ThreadPool pool(execution);
  const Dataset dataset(data);
  const Fit start = solve_by_moments(dataset, options.fit_intercept, pool);
  RobustFit result{start, {}, {}, {}};
  std::vector<double> dispersions;
  for (Index t = 0; t < dataset.targets(); ++t) {
    Reweighted found = reweight(dataset, start, t, options, pool);
    found.model.tss = start.targets[t].tss;
    result.fit.targets[t] = std::move(found.model);
    result.scales.push_back(found.scale);
    result.weights.insert(result.weights.end(), found.weights.begin(), found.weights.end());
    dispersions.push_back(found.dispersion);
  }
  set_scores(result.fit, options.fit_intercept);
  const auto design =
      std::make_shared<const Regression>(sums_of(start), options.fit_intercept, pool);
  for (Index t = 0; t < dataset.targets(); ++t) {
    result.summaries.push_back(
        summary_of(design, t, result.fit.targets[t], result.scales[t], dispersions[t]));
  }
  return result;
}

}  // namespace gramfit

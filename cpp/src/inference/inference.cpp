#include "gramfit/inference.hpp"

#include <algorithm>
#include <cmath>

#include "inference/level_regression.hpp"
#include "inference/sandwich.hpp"
#include "moments/accumulate.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

namespace {

void require_same(bool same, const std::string& difference) {
  if (same) return;
  refuse("this is not the data that the model was fitted on: ", difference,
         Remedy{"Pass the same X, y and sample_weight as the fit had"});
}

/// The tolerance allows for data that has been rounded to single precision.
void require_same_sums(const MomentsData& fitted, const MomentsData& given) {
  constexpr double kTolerance = 1e-5;
  require_same(given.rows == fitted.rows,
               text("it has ", given.rows, " observations and the fit had ", fitted.rows));
  const double weight = fitted.weight.high;
  require_same(std::abs(given.weight.high - weight) <= kTolerance * weight &&
                   std::abs(given.log_weight - fitted.log_weight) <=
                       kTolerance * static_cast<double>(fitted.rows),
               "the weights differ");
  const Index p = fitted.features();
  std::vector<double> lengths;
  for (Index j = 0; j < fitted.mean.size(); ++j) {
    const bool exact = j < p && fitted.epsilon[j] == kExact && given.epsilon[j] == kExact;
    const double floor = 1e-8 * (exact ? 1 : std::abs(fitted.mean.high[j])) * std::sqrt(weight);
    const double length = lengths.emplace_back(std::sqrt(fitted.squares(j).high) + floor);
    const double shift = std::abs((given.mean[j] - fitted.mean[j]).high) * std::sqrt(weight);
    require_same(
        shift <= kTolerance * length && std::abs(given.squares(j).high - fitted.squares(j).high) <=
                                            kTolerance * length * length,
        j < p ? text("column ", j, " of X differs") : "y differs");
  }
  for (Index t = 0; t < fitted.targets(); ++t) {
    for (Index j = 0; j < p; ++j) {
      require_same(std::abs((given.xy[t][j] - fitted.xy[t][j]).high) <=
                       kTolerance * lengths[j] * lengths[p + t],
                   "the rows of X and y are paired differently");
    }
  }
}

}  // namespace

Inference::Inference(const Moments& moments, std::optional<bool> fit_intercept,
                     const Execution& execution) {
  ThreadPool pool(execution);
  const bool intercept = fit_intercept.value_or(moments.fit_intercept());
  if (LevelRegression::suits(moments, intercept)) {
    by_level_ = std::make_shared<LevelRegression>(moments, intercept, pool);
  } else {
    regression_ = std::make_shared<Regression>(moments.sums(), intercept, pool);
  }
}

const std::shared_ptr<const Regression>& Inference::regression(const Execution& execution) const {
  return by_level_ ? by_level_->expanded(execution) : regression_;
}

std::vector<Summary> Inference::summaries() const {
  std::vector<Summary> each(by_level_ ? by_level_->targets() : regression_->sums->targets());
  for (Index t = 0; t < std::ssize(each); ++t)
    each[t] = by_level_ ? by_level_->summary(t) : classical_summary(regression_, t);
  return each;
}

std::vector<Summary> Inference::summaries(const Data& data, Covariance covariance,
                                          std::span<const Index> groups,
                                          const Execution& execution) const {
  ErrorModel errors{covariance};
  if (!groups.empty()) errors.groups = {column(groups)};
  return summaries(data, errors, Verify::moments, execution);
}

std::vector<Summary> Inference::summaries(const Data& data, const ErrorModel& errors, Verify verify,
                                          const Execution& execution) const {
  auto model = regression(execution);
  ThreadPool pool(execution);
  const Dataset dataset(data);
  const MomentsData& fitted = *regression()->centred;
  require_same(dataset.features() == fitted.features() && dataset.targets() == fitted.targets(),
               text("X and y have ", dataset.features(), " and ", dataset.targets(),
                    " columns, and the fit had ", fitted.features(), " and ", fitted.targets()));

  // The residuals of a nearly exact fit need more digits of the coefficients than a fit keeps.
  bool cancels = false;
  for (Index t = 0; t < fitted.targets() && errors.covariance != Covariance::classical; ++t) {
    cancels = cancels || model->residual(t).cancels();
  }
  if (cancels || verify == Verify::moments) {
    const auto given = std::make_shared<MomentsData>(accumulate(
        dataset, {0, dataset.rows()}, cancels ? Precision::extended : Precision::standard, pool));
    require_same_sums(fitted, *given);
    if (cancels) model = std::make_shared<Regression>(given, model->intercept, pool);
  }

  const Dependence dependence(errors, dataset, pool);
  std::vector<Summary> each;
  each.reserve(fitted.targets());
  for (Index t = 0; t < fitted.targets(); ++t) {
    each.push_back(robust_summary(model, t, dataset, dependence, pool));
  }
  return each;
}

}  // namespace gramfit

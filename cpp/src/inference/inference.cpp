#include "gramfit/inference.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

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

Inference::Inference(const Moments& moments, bool fit_intercept, const Execution& execution) {
  ThreadPool pool(execution);
  regression_ = std::make_shared<Regression>(moments.sums(), fit_intercept, pool);
}

std::vector<Summary> Inference::summaries() const {
  std::vector<Summary> each;
  each.reserve(regression_->sums->targets());
  for (Index t = 0; t < regression_->sums->targets(); ++t) each.push_back(regression_->summary(t));
  return each;
}

std::vector<Summary> Inference::summaries(const Data& data, Covariance covariance,
                                          std::span<const Index> groups,
                                          const Execution& execution) const {
  if (covariance != Covariance::cluster && !groups.empty()) {
    refuse(Subject{"groups"}, "is for the cluster covariance",
           Remedy{"Choose that, or leave groups out"});
  }
  ThreadPool pool(execution);
  const Dataset dataset(data);
  const MomentsData& fitted = *regression_->centred;
  require_same(dataset.features() == fitted.features() && dataset.targets() == fitted.targets(),
               text("X and y have ", dataset.features(), " and ", dataset.targets(),
                    " columns, and the fit had ", fitted.features(), " and ", fitted.targets()));

  // The residuals of a nearly exact fit need more digits of the coefficients than a fit keeps.
  bool cancels = false;
  for (Index t = 0; t < fitted.targets() && covariance != Covariance::classical; ++t) {
    cancels = cancels || regression_->residual(t).cancels();
  }
  const auto precision = cancels ? Precision::extended : Precision::standard;
  const auto given =
      std::make_shared<MomentsData>(accumulate(dataset, {0, dataset.rows()}, precision, pool));
  require_same_sums(fitted, *given);
  const auto model =
      cancels ? std::make_shared<Regression>(given, regression_->intercept, pool) : regression_;

  std::vector<Summary> each;
  each.reserve(fitted.targets());
  for (Index t = 0; t < fitted.targets(); ++t) {
    each.push_back(robust_summary(*model, t, dataset, covariance, groups, pool));
  }
  return each;
}

Forecast Inference::forecast(const MatrixView& x, const Execution& execution) const {
  const Regression& model = *regression_;
  const MomentsData& sums = *model.sums;
  model.require_columns(x.cols());
  ThreadPool pool(execution);
  const auto matrix = Matrix::of(x);
  const Index k = sums.targets();
  Combinations means;
  for (Index t = 0; t < k; ++t) means.add(model.coefs[t], std::sqrt(sums.yy.high[t]), sums);
  const bool exact = model.basis.cancels() || means.cancels();
  const Regression::Tolerances tolerances = model.tolerances(matrix->epsilon());

  Forecast result{std::vector<double>(x.rows() * k), std::vector<double>(x.rows())};
  std::atomic<bool> suspect = false;
  const auto forecast_block = [&](Range rows) {
    const RowBlock block(*matrix, rows, sums, exact);
    VectorBuffer vectors(std::max({model.dimension(), model.dependences.size(), k}), block.length);
    double* variances = &result.variance[rows.begin];
    model.coordinates(block, vectors.out());
    add_squares({vectors[0], vectors.stride(), model.dimension()}, rows.size(), variances);
    model.dependences.apply(block, vectors.out());
    for (Index i = 0; i < rows.size() && model.rank() < x.cols(); ++i) {
      if (!model.is_estimable(block, vectors, i, variances[i], tolerances)) variances[i] = kNaN;
    }
    means.apply(block, vectors.out());
    if (!std::isfinite(kernels().dot(vectors[0], vectors[0], rows.size()))) suspect = true;
    for (Index t = 0; t < k; ++t) {
      for (Index i = 0; i < rows.size(); ++i) {
        result.mean[(rows.begin + i) * k + t] = (sums.target_mean(t) + vectors[t][i]).high;
      }
    }
  };
  each_block(x.rows(), x.cols(), pool, forecast_block);
  if (suspect) refuse_bad_cells(*matrix, BadValue::Argument::x, nullptr, pool);
  return result;
}

}  // namespace gramfit

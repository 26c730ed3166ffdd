// How sure a least-squares fit is: standard errors, tests, the errors of predictions, and what
// each row and column does to it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "gramfit/covariance.hpp"
#include "gramfit/estimates.hpp"
#include "gramfit/execution.hpp"
#include "gramfit/moments.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

namespace detail {
class LevelRegression;
struct Regression;
}  // namespace detail

/// Of one target. Whatever cannot be estimated is NaN, as is every standard error when no residual
/// degrees of freedom are left.
struct Summary {
  /// These four run over the intercept, if there is one, and then the columns.
  std::vector<double> coef;
  std::vector<double> standard_error;
  std::vector<double> t;
  std::vector<Obstacle> obstacles;
  /// The terms whose robust errors rest on fewer than 12 effective rows or clusters, and so are apt
  /// to be too small.
  std::vector<Index> fragile = {};

  Index rows = 0;
  Index df_model = 0;
  Index df_resid = 0;
  /// Of each t, and of F's denominator: `df_resid`, or one less than the least number of
  /// clusters, or than the number of periods.
  Index df_test = 0;

  /// Weighted. See `centred`.
  double rss = 0;
  double ess = 0;
  double tss = 0;
  double sigma = 0;
  double r2 = 0;
  double adjusted_r2 = 0;
  /// Wald's statistic over `df_model`, for the hypothesis that the columns explain nothing.
  double f = 0;
  double log_likelihood = 0;
  /// These count the coefficients, but not the variance.
  double aic = 0;
  double bic = 0;

  /// Whether `ess`, `tss`, R² and F are about the mean, as they are with an intercept or with
  /// columns that span a constant. If not, they are about zero.
  bool centred = true;
  /// Whether the residuals are no more than rounding. Every t, and F, is then NaN.
  bool exact = false;

  /// The full covariance, and tests of any linear hypothesis.
  Estimates estimates = {};
  /// Under `Covariance::cluster`, the number of clusters in each way.
  std::vector<Index> clusters = {};
  /// Under `Covariance::hac` and `Covariance::dk`.
  Index periods = 0;
  Index lags = 0;
  /// Whether several ways of clustering gave negative eigenvalues, which were made zero.
  bool clipped = false;
  /// Whether a robust covariance could give a row of the data away: one row makes most of some
  /// variance, or it singles out a cluster of under three rows.
  bool exposes_row = false;
};

/// How data is checked to be that of a fit. Comparing moments takes a pass over it.
enum class Verify : std::uint8_t { moments, shape };

/// Predictions for some rows.
struct Forecast {
  /// One row of a value for each target, for each row of X.
  std::vector<double> mean;
  /// For each row, the variance of its mean over sigma squared. NaN for a row that breaks a
  /// dependence between the columns or varies a constant one, since the data does not determine
  /// its prediction.
  std::vector<double> variance;
};

/// A value for each row, which is NaN where its weight is zero.
struct Influence {
  /// y less the prediction, unweighted.
  std::vector<double> residual;
  /// The weight times the variance of the prediction, over sigma squared.
  std::vector<double> leverage;
  /// The residual over its standard error, with sigma estimated from the other rows. NaN where they
  /// do not determine the row's prediction, or leave no degrees of freedom.
  std::vector<double> studentised;
  /// NaN where the leverage is one or the RSS zero, and for a row that the fit left out.
  std::vector<double> cooks_distance;
};

/// How far the columns overlap. Without an intercept, all is measured about zero.
struct Collinearity {
  /// Each column's standard deviation, with the total weight as divisor. Zero if it is constant.
  std::vector<double> deviation;
  /// Variance inflation factors: infinite within an exact dependence, and NaN for a constant.
  std::vector<double> inflation;
  /// A row for each column. A constant has zero with every other.
  std::vector<double> correlation;
};

/// The least-squares fit of some moments. Immutable, cheap to copy, and safe to share.
class Inference {
 public:
  /// There is an intercept by default, unless the moments are those of a `Fit` that had none.
  explicit Inference(const Moments& moments, std::optional<bool> fit_intercept = std::nullopt,
                     const Execution& execution = {});

  /// One for each target, under `Covariance::classical`.
  [[nodiscard]] std::vector<Summary> summaries() const;

  /// `data` must be what the moments were taken from, or this throws `InvalidInput`.
  [[nodiscard]] std::vector<Summary> summaries(const Data& data, const ErrorModel& errors,
                                               Verify verify = Verify::moments,
                                               const Execution& execution = {}) const;
  /// The same, with at most one column of `groups`, which may be any integers.
  [[nodiscard]] std::vector<Summary> summaries(const Data& data, Covariance covariance,
                                               std::span<const Index> groups = {},
                                               const Execution& execution = {}) const;

  /// A confidence interval is `mean ± t * sigma * sqrt(variance)`. For a prediction interval, add
  /// the inverse of the new row's weight to `variance`.
  [[nodiscard]] Forecast forecast(const MatrixView& x, const Execution& execution = {}) const;

  /// Under the covariance of one of this fit's summaries. `variance` is then the mean's own, not
  /// over sigma squared, and is also NaN for a prediction that rests on one row or cluster.
  [[nodiscard]] Forecast forecast(const MatrixView& x, const Estimates& estimates,
                                  const Execution& execution = {}) const;

  /// For a fit with one target. The moments must be those of `data`, less any rows that are marked
  /// in `left_out`. These are judged as new observations.
  [[nodiscard]] Influence influence(const Data& data, std::span<const std::uint8_t> left_out = {},
                                    const Execution& execution = {}) const;

  [[nodiscard]] Collinearity collinearity(bool with_correlations = true) const;

  /// The rows of `x` in a basis of the model's terms that is orthonormal over the fitted rows. The
  /// result is column-major, with a column for each degree of freedom that the fit used.
  [[nodiscard]] std::vector<double> coordinates(const MatrixView& x,
                                                const Execution& execution = {}) const;

 private:
  [[nodiscard]] const std::shared_ptr<const detail::Regression>& regression(
      const Execution& execution = {}) const;

  /// One of these is null.
  std::shared_ptr<const detail::Regression> regression_;
  std::shared_ptr<const detail::LevelRegression> by_level_;
};

/// What one pass tells of each column of [X y], without their cross-products.
struct ColumnSummary {
  double weight = 0;
  std::vector<double> mean;
  /// As in `Collinearity`.
  std::vector<double> deviation;
  /// As in `MomentsRecord`.
  std::vector<double> epsilon;
};
ColumnSummary describe_columns(const Data& data, const Execution& execution = {});

/// Copies `count` columns, from `first`, of the given rows. The result is column-major.
std::vector<double> take(const MatrixView& x, std::span<const Index> rows, Index first, Index count,
                         const Execution& execution = {});

/// As `take`, for every column, less its origin. 64-bit integers are rounded only after that.
std::vector<double> take_from(const MatrixView& x, std::span<const Index> rows,
                              std::span<const double> origins, const Execution& execution = {});

}  // namespace gramfit

// Fitting one linear model, and predicting with it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/moments.hpp"
#include "gramfit/plan.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

/// With residuals r, weights w and coefficients b, a fit minimises
///
///     none         sum(w r^2)
///     ridge        sum(w r^2) + alpha |b|^2
///     elastic_net  sum(w r^2) / (2 sum(w)) + alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)
///
/// The intercept is never penalised.
struct Penalty {
  enum class Kind : std::uint8_t { none, ridge, elastic_net };

  static Penalty ridge(double alpha) { return {Kind::ridge, alpha, 0}; }
  static Penalty lasso(double alpha) { return {Kind::elastic_net, alpha, 1}; }
  static Penalty elastic_net(double alpha, double l1_ratio) {
    return {Kind::elastic_net, alpha, l1_ratio};
  }

  Kind kind = Kind::none;
  double alpha = 0;
  double l1_ratio = 0;
  /// Multiplies each column's penalty; 0 leaves it unpenalised. Empty means all ones.
  std::vector<double> factors = {};
  /// Penalise columns of unit variance. Coefficients still come back in the original units.
  bool standardize = false;
  /// Keep every coefficient at or above zero, as well as within any bounds.
  bool positive = false;
  /// Each coefficient's least and greatest value, in the original units. They may be infinite, and
  /// empty means that all are. A coefficient on its bound equals it exactly.
  std::vector<double> lower = {};
  std::vector<double> upper = {};
  /// For the elastic net: each column's group, a number below the count of columns. |b|_1 becomes
  /// the sum over the groups of sqrt(size) |b|_2. Empty means that each column is alone.
  std::vector<Index> groups = {};
};

/// Settings of the iterative solvers.
struct Descent {
  /// Stop once the optimality conditions hold to this relative accuracy.
  double tol = 1e-7;
  Index max_iter = 100'000;
  /// Gradient descent's textbook step, in the data's units. Empty: rescale and accelerate.
  std::optional<double> learning_rate = std::nullopt;
  /// A warm start for coordinate descent: each target's coefficients in turn. Empty means zeros.
  std::vector<double> start = {};
};

/// The columns from `begin` up to `end` are indicators that sum to one in every row.
struct Category {
  Index begin;
  Index end;
};

struct Options {
  Penalty penalty = {};
  bool fit_intercept = true;
  Solver solver = Solver::automatic;
  Descent descent = {};
  /// The lasso can have many minima, which shift a category's coefficients against the intercept.
  /// For these it gives the one in which the lower median level has the coefficient zero.
  std::vector<Category> categories = {};
  /// These force a part of the plan. A fit that it cannot make accurately is refused.
  std::optional<Route> route = std::nullopt;
  std::optional<Precision> precision = std::nullopt;
};

/// Throws the `InvalidInput` that a fit of so many features would, before any data is read.
void validate(const Options& options, Index features);

enum class Stop : std::uint8_t {
  /// Solved directly.
  exact,
  /// Reached `tol`, or the limit that rounding sets.
  converged,
  /// Reached `max_iter` first.
  max_iter,
};

/// The model of one target.
struct Solution {
  static constexpr Index kUnknownRank = -1;

  std::vector<double> coef;
  double intercept = 0;
  /// Weighted residual and total sums of squares; see `Fit::centred`. A target that is constant
  /// but for rounding has a total of zero.
  double rss = 0;
  double tss = 0;
  double r2 = 0;
  /// NaN where no degrees of freedom are left, or the rank is unknown.
  double adjusted_r2 = 0;
  /// Least squares: the rank of the centred predictors. Penalised: the columns that are in use.
  /// It is `kUnknownRank` if an iterative fit finds more collinear columns than it can factor.
  Index rank = 0;

  Stop stop = Stop::exact;
  Index iterations = 0;
  /// The relative error in the optimality conditions, which `tol` bounds.
  double accuracy = 0;
  /// A bound on the objective's distance from its minimum, on the scale of sum(w r^2) / (2 sum(w)).
  double dual_gap = 0;
  /// Gradient descent's cost on that scale, at the start and after each step.
  std::vector<double> cost_history;

  /// What to add to `intercept` to make up for its rounding and that of `coef`. It shows only in
  /// predictions from large integers, such as nanosecond clocks.
  double correction = 0;
};

/// The rows whose predictions a fit determines. `undetermined_rows` finds any others.
struct Domain {
  /// For least squares with collinear or constant columns, a random combination of the linear
  /// relations that the fitted rows obey: |x factors + offset + correction| <= tolerance. Otherwise
  /// `factors` is empty.
  std::vector<double> factors;
  double offset = 0;
  double correction = 0;
  double tolerance = 0;
  /// The size of that sum's terms, in proportion to which a new row's rounding errs.
  double size = 0;

  /// A column that may be rounding noise, as the last of principal components can be, since it is
  /// tiny beside another. Its coefficient means nothing beyond `limit`.
  struct Faint {
    Index column = 0;
    double limit = 0;
    /// If set, the limit is on this combination of the columns, of which `column` weighs most.
    std::vector<double> factors = {};
  };
  std::vector<Faint> faint;
};

struct Fit {
  /// One for each column of y.
  std::vector<Solution> targets;
  /// The number of rows of positive weight.
  Index rows = 0;
  /// The same as `plan.solver`.
  Solver solver = Solver::automatic;
  /// Columns collinear to within rounding. Their coefficients are the solution of least norm.
  std::vector<Index> collinear;
  /// Present when the solver worked from the moments.
  std::optional<Moments> moments;
  /// Whether `tss` and `r2` are about the mean, as they are with an intercept or with columns that
  /// span a constant. If not, they are about zero.
  bool centred = true;
  /// Empty if every row's prediction is determined.
  std::optional<Domain> domain = std::nullopt;
  Plan plan = {};
};

Fit fit(const Data& data, const Options& options = {}, const Execution& execution = {});
Fit fit(const Moments& moments, const Options& options = {}, const Execution& execution = {});

/// Calls its argument on each chunk of the data in turn, with the same rows every time.
using ChunkSource = std::function<void(const std::function<void(const Data&)>&)>;

/// Gradient descent or conjugate gradients, with one pass over the source for each step, in
/// O(columns + chunk) memory. Where a columns x columns matrix fits, add up `Moments` instead.
Fit fit_passes(const ChunkSource& source, const Options& options, const Execution& execution = {});

struct Line {
  double slope;
  double intercept;
  double r2;
};

/// The best-fit line by the summation formulas. Throws `InvalidInput` if all x are equal.
Line fit_line(const DenseView& x, const DenseView& y, const Execution& execution = {});

/// The models of one or more targets, as predictions need them.
struct Predictor {
  explicit Predictor(std::span<const double> coef, std::span<const double> intercept,
                     std::span<const double> correction = {})
      : coef(coef), intercept(intercept), correction(correction) {}

  /// One row of a value for each column of X, for each value of `intercept`.
  std::span<const double> coef;
  std::span<const double> intercept;
  /// Empty, or each target's `Solution::correction`.
  std::span<const double> correction;
};

/// Writes `x coef' + intercept` to `out`, which holds a row of one value for each target, for each
/// row of `x`. Large integers are multiplied in double-double, so only the result is rounded.
void predict(const MatrixView& x, const Predictor& model, std::span<double> out,
             const Execution& execution = {});

/// As `predict`, but writes y less the predictions, which are not rounded first.
void residuals(const MatrixView& x, const DenseView& y, const Predictor& model,
               std::span<double> out, const Execution& execution = {});

/// The rows of `x` that break a dependence between the fit's columns, or vary a constant one. Any
/// prediction for them agrees with the data. Throws `BadValue` for a cell of a faint column that is
/// beyond its limit.
std::vector<Index> undetermined_rows(const MatrixView& x, const Domain& domain,
                                     const Execution& execution = {});

/// As `predict`, with no corrections.
void predict(const MatrixView& x, std::span<const double> coef, std::span<const double> intercept,
             std::span<double> out, const Execution& execution = {});

std::vector<double> predict(const MatrixView& x, const Solution& model,
                            const Execution& execution = {});

}  // namespace gramfit

// A least-squares fit, seen in coordinates in which its columns are orthonormal.
#pragma once

#include <memory>
#include <vector>

#include "gramfit/inference.hpp"
#include "inference/estimates.hpp"
#include "inference/regression_rows.hpp"
#include "inference/rows.hpp"
#include "problem/model_moments.hpp"

namespace gramfit::detail {

/// A row's coordinates are the `basis` combinations of its centred cells and then, with an
/// intercept, 1 / sqrt(total weight): its row of Q in X = Q R. Their weighted cross-products are
/// the identity, so variances in them are sums of squares, which cannot cancel.
struct Regression {
  /// `rounding` is as for `ModelMoments`.
  Regression(std::shared_ptr<const MomentsData> centred, bool intercept, ThreadPool& pool,
             std::vector<double> rounding = {});
  Regression(const Regression&) = delete;
  Regression& operator=(const Regression&) = delete;

  [[nodiscard]] Index rank() const { return basis.size(); }
  [[nodiscard]] Index dimension() const { return rank() + (intercept ? 1 : 0); }
  [[nodiscard]] Obstacle obstacle_of(Index column) const {
    return obstacles[column + (intercept ? 1 : 0)];
  }

  /// Throws `InvalidInput` unless X has this many columns.
  void require_columns(Index count) const;
  /// Under the classical covariance, and without the estimates, which `classical_summary` adds.
  [[nodiscard]] Summary summary(Index target, Index absorbed = 0) const;
  /// Whether rounding, of the cells or of the sums, could account for a target's residuals.
  [[nodiscard]] bool is_exact(Index target) const;
  /// Over the terms, in double-double.
  [[nodiscard]] ExtendedVector coefficients(Index target) const;
  /// Changes of those that change no prediction, and their relative accuracy.
  [[nodiscard]] std::vector<ExtendedVector> undetermined() const;
  [[nodiscard]] double accuracy_of_undetermined() const;
  /// The combination of [X y] that is a target's residual.
  [[nodiscard]] Combinations residual(Index target) const;
  /// Writes `dimension()` vectors.
  void coordinates(const RowBlock& block, const MutableVectors& out) const {
    coordinates(basis, block, out);
  }
  /// The same for another regression, whose basis is given over this one's columns.
  void coordinates(const Combinations& other, const RowBlock& block,
                   const MutableVectors& out) const;
  /// A term's coefficient is this combination of the coefficients in coordinates. Terms are
  /// numbered as in a `Summary`.
  [[nodiscard]] ExtendedVector loadings(Index term) const;
  /// How far rounding alone can make a new row violate each linear dependence and constant column.
  struct Tolerances {
    std::vector<double> of_dependences;
    std::vector<double> of_constants;
  };
  /// For rows whose columns have these epsilons.
  [[nodiscard]] Tolerances tolerances(std::span<const double> epsilon) const;
  /// Whether the prediction for row `i` is estimable: the row must satisfy the `dependences`, whose
  /// `values` are given, and equal the fitted rows in their constant columns.
  [[nodiscard]] bool is_estimable(const RowBlock& block, const VectorBuffer& values, Index i,
                                  double variance, const Tolerances& tolerances) const;

  std::shared_ptr<const MomentsData> centred;
  bool intercept;
  ModelMoments sums;
  std::vector<ExtendedVector> coefs;
  std::vector<double> rss;
  Combinations basis;
  /// Combinations that are zero in every row, to within rounding.
  Combinations dependences;
  /// For each term: its standard error over sigma, and why it may have none.
  std::vector<double> spreads;
  std::vector<Obstacle> obstacles;
  /// Set if there is no intercept, but the columns span a constant.
  bool implicit_intercept = false;

 private:
  struct Slack {
    /// The sum of the standard deviations of a dependence's terms.
    double spread;
    /// How far its value may stray from zero, for each standard deviation from the means.
    double drift;
  };

  void find_basis(const Factor& factor, const std::vector<bool>& constant, ThreadPool& pool);
  void describe_terms(const Factor& factor, const std::vector<bool>& constant);
  /// Whether a row obeys a dependence, given its value of that combination and its variance.
  [[nodiscard]] bool satisfies(Index dependence, double value, double variance,
                               double tolerances) const;

  std::vector<Slack> slack_;
  std::vector<Index> constants_;
};

/// `absorbed` counts the parameters of any effects that were taken out of the data before the fit.
Summary classical_summary(const std::shared_ptr<const Regression>& model, Index target,
                          Index absorbed = 0);

/// Sets R², adjusted R² and F from the sums of squares and the degrees of freedom.
void set_scores(Summary& summary);

/// What a summary's classical estimates take from it.
std::shared_ptr<EstimatesData> classical_estimates(const Summary& summary);

/// As `Inference::forecast`.
Forecast forecast_rows(const Regression& model, const MatrixView& x, const Execution& execution);

/// Group means that were taken out of some data: how many, and the variance of each row's.
struct GroupMeans {
  Index count = 0;
  std::span<const double> variances = {};
};

/// As `Inference::influence`.
Influence influence_of(const Regression& model, const Dataset& data,
                       std::span<const std::uint8_t> left_out, GroupMeans means, ThreadPool& pool);

/// The deviations and variance inflation factors of some columns.
Collinearity inflation_of(std::span<const double> squares, double weight,
                          std::span<const double> spreads, std::span<const Obstacle> obstacles);

/// Sets the standard errors and t values, given each term's standard error if it has one.
void set_errors(Summary& summary, const std::vector<double>& errors);

}  // namespace gramfit::detail

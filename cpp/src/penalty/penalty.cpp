#include "penalty/penalty.hpp"

#include <algorithm>

namespace gramfit::detail {
namespace {

bool at_least_zero(double value) { return std::isfinite(value) && value >= 0; }

void check_penalty(const Penalty& penalty, Index features) {
  require(at_least_zero(penalty.alpha), "alpha is ", penalty.alpha,
          "; it must be a finite number, zero or more");
  require(penalty.l1_ratio >= 0 && penalty.l1_ratio <= 1, "l1_ratio is ", penalty.l1_ratio,
          "; it must lie between 0 and 1");
  require(!penalty.positive || penalty.kind == Penalty::Kind::elastic_net,
          "positive applies to the lasso and the elastic net only");
  require(penalty.factors.empty() || std::ssize(penalty.factors) == features, "penalty_factor has ",
          penalty.factors.size(), " values for ", features,
          " coefficients; give one for each numeric column, and for each level of a category");
  for (Index j = 0; j < std::ssize(penalty.factors); ++j) {
    require(at_least_zero(penalty.factors[j]), "penalty_factor is ", penalty.factors[j],
            " for column ", j, "; it must be a finite number, zero or more");
  }
}

}  // namespace

ColumnPenalties ColumnPenalties::penalty_weights(const Penalty& penalty,
                                                 std::span<const double> variances) {
  ColumnPenalties penalty_weights;
  penalty_weights.l1 =
      penalty.factors.empty() ? std::vector<double>(variances.size(), 1) : penalty.factors;
  penalty_weights.l2 = penalty_weights.l1;
  for (Index j = 0; penalty.standardize && j < std::ssize(variances); ++j) {
    penalty_weights.l1[j] *= std::sqrt(variances[j]);
    penalty_weights.l2[j] *= variances[j];
  }
  return penalty_weights;
}

ColumnPenalties::ColumnPenalties(const Penalty& penalty, double weight,
                                 std::span<const double> variances)
    : ColumnPenalties(penalty_weights(penalty, variances)) {
  const double absolute = std::min(lasso_strength(penalty, weight), kStrongestPenalty);
  const double quadratic = std::min(ridge_alpha(penalty, weight), kStrongestPenalty);
  for (double& value : l1) value = std::min(value * absolute, kStrongestPenalty);
  for (double& value : l2) value = std::min(value * quadratic, kStrongestPenalty);
}

void check_options(const Options& options, Index features) {
  check_penalty(options.penalty, features);
  const Descent& descent = options.descent;
  require(at_least_zero(descent.tol), "tol is ", descent.tol, "; it must be zero or more");
  require(descent.max_iter >= 1, "max_iter is ", descent.max_iter, "; it must be at least 1");
  if (const auto rate = descent.learning_rate) {
    require(at_least_zero(*rate) && *rate > 0, "learning_rate is ", *rate,
            "; it must be above zero");
    require(options.solver == Solver::gradient_descent,
            "learning_rate is for gradient descent; choose the solver 'gd', or leave it out");
  }
  if (options.solver == Solver::summation) {
    require(features == 1, "the solver 'summation' takes one column, but X has ", features,
            "; use 'cholesky'");
    require(options.penalty.kind == Penalty::Kind::none,
            "the solver 'summation' takes no penalty; use 'cholesky'");
  }
  const bool linear =
      options.solver == Solver::cholesky || options.solver == Solver::conjugate_gradient;
  require(!linear || is_smooth(options.penalty),
          "a lasso penalty or positive coefficients need the solver 'cd' or 'gd'");
}

}  // namespace gramfit::detail

void gramfit::validate(const Options& options, Index features) {
  detail::check_options(options, features);
}

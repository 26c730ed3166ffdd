// How far a point is from the minimum, by the KKT conditions and the duality gap.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "penalty/regularizer.hpp"

namespace gramfit::detail {

/// A coordinate's error is its KKT residual, minus the rounding noise, divided by its L1 penalty.
/// Without an L1 penalty it estimates the coefficients' relative error: the residual over the
/// smallest curvature observed so far. Neither depends on the data's units.
class KktCheck : public Regularizer {
 public:
  KktCheck(const Statistics& statistics, Index target, std::span<const Term> terms,
           const Penalty& penalty);

  /// The same at another strength of the penalty.
  [[nodiscard]] KktCheck at(double alpha) const;

  /// The KKT residual that rounding alone may leave.
  [[nodiscard]] double noise(const Term& term) const { return noise_ * term.norm; }

  /// The change in the objective that rounding alone may show.
  [[nodiscard]] double objective_noise() const { return noise_ * target_norm_; }

  [[nodiscard]] double error(const Term& term, double kkt_residual) const {
    const double excess = std::abs(kkt_residual) - noise(term);
    if (excess <= 0 || term.norm == 0) return 0;
    return excess / (l1(term) > 0 ? l1(term) : error_scale(term, excess));
  }

  /// Calibrates, then gives the greatest error.
  double error(std::span<const Term> terms, const Array& coef, const Array& correlation);

  /// Updates the scale of the errors, and the rounding noise, for these coefficients.
  void calibrate(std::span<const Term> terms, const Array& coef);
  /// Records the Rayleigh quotient d'H d / d' diag(H) d of a step d, for the Hessian H.
  void observe_curvature(double fraction) {
    if (fraction > 0) min_curvature_ = std::min(min_curvature_, fraction);
  }
  /// max |coef[j]| sqrt(H[j][j]), over the coefficients that are on no bound.
  [[nodiscard]] double largest_term() const { return largest_term_; }
  [[nodiscard]] double min_curvature() const { return min_curvature_; }
  /// Adds to the norm whose rounding is allowed for, such as by the norm of the target's mean.
  void add_to_target_norm(double norm) { target_norm_ += norm; }
  /// Allows for more rounding, when solving again has not helped.
  void allow_more_noise();

  /// A column's weight in the norm that is least at the solution, should columns be collinear.
  [[nodiscard]] double norm_weight(const Term& term) const { return l2(term) > 0 ? term.l2 : 1; }
  /// The Jacobi preconditioner: 1 / curvature for each column, or 0 if it is constant. The
  /// `collinear` columns get one value over their `norm_weight`, so that steps keep that norm
  /// least.
  [[nodiscard]] Array step_scales(std::span<const Term> terms,
                                  std::span<const Index> collinear) const;

  /// The duality gap, over the total weight. Unpenalised columns admit no bound, so their part is
  /// an estimate.
  [[nodiscard]] double gap(std::span<const Term> terms, const Array& coef, const Array& correlation,
                           double rss) const;

 private:
  [[nodiscard]] double error_scale(const Term& term, double excess) const;

  double target_norm_;
  /// The least positive L1 weight, L1 weight over norm, and L2 weight over squared norm.
  double least_l1_weight_;
  double least_l1_per_norm_;
  double least_l2_per_square_;
  double rounding_;
  bool has_bounds_;
  double noise_ = 0;
  double largest_term_ = 0;
  double min_curvature_ = 1;
};

}  // namespace gramfit::detail

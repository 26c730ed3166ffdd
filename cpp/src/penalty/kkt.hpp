// How far a point is from the minimum, by the KKT conditions and the duality gap.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "penalty/regularizer.hpp"

namespace gramfit::detail {

/// A coordinate's error is its KKT residual, less what rounding accounts for, divided by its L1
/// penalty. Without an L1 penalty it estimates the coefficients' relative error: the residual over
/// the least curvature met so far. Neither depends on the data's units.
class KktCheck : public Regularizer {
 public:
  KktCheck(const Statistics& statistics, Index target, std::span<const Term> terms,
           const Penalty& penalty);

  /// The same at another strength of the penalty.
  [[nodiscard]] KktCheck at(double alpha) const;

  /// The KKT residual that rounding alone may leave.
  [[nodiscard]] double noise(const Term& term) const { return noise_ * term.length; }

  /// The change in the objective that rounding alone may show.
  [[nodiscard]] double objective_noise() const { return noise_ * target_length_; }

  [[nodiscard]] double error(const Term& term, double kkt_residual) const {
    const double excess = std::abs(kkt_residual) - noise(term);
    if (excess <= 0 || term.length == 0) return 0;
    return excess / (l1(term) > 0 ? l1(term) : error_scale(term, excess));
  }

  /// Calibrates, then gives the greatest error.
  double error(std::span<const Term> terms, const Array& coef, const Array& correlation);

  /// Takes the size of the coefficients, which errors are relative to.
  void calibrate(std::span<const Term> terms, const Array& coef);
  /// Notes the curvature along a step, as a fraction of what the diagonal alone would give.
  void observe_curvature(double fraction) {
    if (fraction > 0) flattest_ = std::min(flattest_, fraction);
  }
  /// The length of the largest column times its coefficient.
  [[nodiscard]] double size() const { return size_; }
  [[nodiscard]] double flattest() const { return flattest_; }
  /// Counts a further length, such as that of the target's mean, as subject to rounding.
  void widen(double length) { target_length_ += length; }
  /// Allows for more rounding, when solving again has not helped.
  void allow_more_noise();

  /// For each column, the step per unit of KKT residual: one over its curvature, or 0 if it is
  /// constant. The `alike` columns all get the least of theirs.
  [[nodiscard]] Array step_scales(std::span<const Term> terms, std::span<const Index> alike) const;

  /// The duality gap, over the total weight. Unpenalised columns admit no bound, so their part is
  /// an estimate.
  [[nodiscard]] double gap(std::span<const Term> terms, const Array& coef, const Array& correlation,
                           double rss) const;

 private:
  [[nodiscard]] double error_scale(const Term& term, double excess) const;

  double target_length_;
  /// The least positive L1 weight, L1 weight over length, and L2 weight over squared length.
  double least_l1_weight_;
  double least_l1_per_length_;
  double least_l2_per_square_;
  double rounding_;
  double noise_ = 0;
  double size_ = 0;
  double flattest_ = 1;
};

}  // namespace gramfit::detail

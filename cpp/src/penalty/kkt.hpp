// The penalised objective one coordinate at a time, and how far a point is from its minimum.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "moments/statistics.hpp"

namespace gramfit::detail {

/// A column's part in the objective.
struct Term {
  /// Centred, and zero for a constant column. `length` is the root.
  double squares;
  double length;
  /// Its fractions of the two penalties.
  double l1;
  double l2;
};

inline constexpr Term kUnitTerm{1, 1, 1, 1};

std::vector<Term> terms_of(const Statistics& statistics, const Penalty& penalty);

/// Judges points for |r|^2 / 2 + sum(l1 |b|) + sum(l2 b^2) / 2. A `correlation` is x'r.
///
/// A coordinate's error is its `kkt_residual`, less what rounding accounts for, as a fraction of
/// its lasso penalty. Without a lasso penalty it is an estimate of the coefficients' relative
/// error: the kkt_residual over the least curvature met so far. Neither depends on the data's
/// units.
class KktCheck {
 public:
  KktCheck(const Statistics& statistics, Index target, std::span<const Term> terms,
           const Penalty& penalty);

  /// The same at another strength of the penalty.
  [[nodiscard]] KktCheck at(double alpha) const;

  [[nodiscard]] double l1(const Term& term) const { return alpha_ * l1_ * term.l1; }
  [[nodiscard]] double l2(const Term& term) const { return alpha_ * l2_ * term.l2; }
  [[nodiscard]] double curvature(const Term& term) const { return term.squares + l2(term); }
  /// Whether the coefficient stops at zero on its way through.
  [[nodiscard]] bool is_nonsmooth(const Term& term) const { return positive_ || l1(term) > 0; }

  [[nodiscard]] double penalty(const Term& term, double coef) const {
    return l1(term) * std::abs(coef) + l2(term) * coef * coef / 2;
  }

  /// The objective's change when one coefficient moves, as its part of a move of them all. It
  /// keeps its digits however small the move.
  [[nodiscard]] double change(const Term& term, double from, double to,
                              double mean_correlation) const {
    return l1(term) * (std::abs(to) - std::abs(from)) +
           (l2(term) * (from + to) / 2 - mean_correlation) * (to - from);
  }

  /// How hard a correlation presses against the corner.
  [[nodiscard]] double absolute_gradient(double correlation) const {
    return positive_ ? correlation : std::abs(correlation);
  }

  /// Soft thresholding, with no branch on the sign. Adding zero turns -0 into 0.
  [[nodiscard]] double soft_threshold(double value, double threshold) const {
    return std::copysign(std::max(absolute_gradient(value) - threshold, 0.0), value) + 0.0;
  }

  /// The steepest descent of the objective in one coordinate: zero at the minimum.
  [[nodiscard]] double kkt_residual(const Term& term, double coef, double correlation) const {
    if (coef == 0) return soft_threshold(correlation, l1(term));
    return correlation - (l2(term) * coef + std::copysign(l1(term), coef));
  }

  /// The kkt_residual that rounding alone may leave.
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

  /// For each column, the step per unit of kkt_residual: one over its curvature, or 0 if it is
  /// constant. The `alike` columns all get the least of theirs.
  [[nodiscard]] Array step_scales(std::span<const Term> terms, std::span<const Index> alike) const;

  /// The duality gap, over the total weight. Unpenalised columns admit no bound, so their part is
  /// an estimate.
  [[nodiscard]] double gap(std::span<const Term> terms, const Array& coef, const Array& correlation,
                           double rss) const;

 private:
  [[nodiscard]] double error_scale(const Term& term, double excess) const;

  double weight_;
  double target_length_;
  bool positive_;
  double alpha_;
  /// The strengths for an alpha of one.
  double l1_;
  double l2_;
  /// Among the columns with a lasso penalty: the least fraction, and the least fraction for its
  /// length.
  double least_l1_weight_;
  double least_l1_per_length_;
  /// Among the columns with a ridge penalty: the least fraction for its squares.
  double least_l2_per_square_;
  double rounding_;
  double noise_ = 0;
  double size_ = 0;
  double flattest_ = 1;
};

}  // namespace gramfit::detail

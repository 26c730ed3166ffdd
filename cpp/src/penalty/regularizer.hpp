// The penalty as solvers use it: its value, proximal step, optimality conditions and conjugate.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "moments/statistics.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

/// A block of coefficients over which the penalty separates. Each is one column.
struct Term {
  /// The centred sum of squares, which is zero for a constant column, and its root.
  double squares;
  double norm;
  /// The penalty weights, which multiply the strengths of the L1 and L2 parts.
  double l1;
  double l2;
};

inline constexpr Term kUnitTerm{1, 1, 1, 1};

std::vector<Term> terms_of(const Statistics& statistics, const Penalty& penalty);

/// g(b) = l1 |b| + l2 b^2 / 2 for each term, in the objective |r|^2 / 2 + sum(g(b)). With
/// `positive` it is infinite below zero. A `correlation` is x'r, the negative gradient of the loss.
class Regularizer {
 public:
  Regularizer(const Penalty& penalty, double weight)
      : weight_(weight),
        positive_(penalty.positive),
        l1_(lasso_strength({penalty.kind, 1, penalty.l1_ratio}, weight)),
        l2_(ridge_alpha({penalty.kind, 1, penalty.l1_ratio}, weight)) {
    set_alpha(penalty.alpha);
  }

  void set_alpha(double alpha) { alpha_ = std::min(alpha, kMaxPenalty / std::max(weight_, 1.0)); }

  [[nodiscard]] double weight() const { return weight_; }
  [[nodiscard]] double l1(const Term& term) const { return alpha_ * l1_ * term.l1; }
  [[nodiscard]] double l2(const Term& term) const { return alpha_ * l2_ * term.l2; }
  /// The objective's second derivative in the coefficient.
  [[nodiscard]] double curvature(const Term& term) const { return term.squares + l2(term); }
  /// Whether g has a kink at zero, where a step must stop.
  [[nodiscard]] bool is_nonsmooth(const Term& term) const { return positive_ || l1(term) > 0; }

  /// g(coef)
  [[nodiscard]] double penalty(const Term& term, double coef) const {
    return l1(term) * std::abs(coef) + l2(term) * coef * coef / 2;
  }

  /// g(to) - g(from), in a form that keeps its digits however small the move.
  [[nodiscard]] double change(const Term& term, double from, double to) const {
    return l1(term) * (std::abs(to) - std::abs(from)) + l2(term) * (from + to) / 2 * (to - from);
  }

  /// What the KKT conditions bound by l1 at a coefficient of zero. It is signed for `positive`.
  [[nodiscard]] double absolute_gradient(double correlation) const {
    return positive_ ? correlation : std::abs(correlation);
  }

  /// The proximal step of the nonsmooth part: the b that minimises (b - value)^2 / 2 + step l1 |b|.
  /// It is soft thresholding, with no branch on the sign. Adding zero turns -0 into 0.
  [[nodiscard]] double prox(const Term& term, double value, double step = 1) const {
    return std::copysign(std::max(absolute_gradient(value) - step * l1(term), 0.0), value) + 0.0;
  }

  /// The signed distance from the correlation to the subdifferential of g: zero at the minimum.
  [[nodiscard]] double kkt_residual(const Term& term, double coef, double correlation) const {
    if (coef == 0) return prox(term, correlation);
    return correlation - (l2(term) * coef + std::copysign(l1(term), coef));
  }

  /// The convex conjugate of g, at a point where that is finite.
  [[nodiscard]] double conjugate(const Term& term, double correlation) const {
    const double excess = prox(term, correlation);
    return l2(term) > 0 ? excess * (excess / l2(term)) / 2 : 0;
  }

 private:
  double weight_;
  bool positive_;
  double alpha_ = 0;
  /// The strengths for an alpha of one.
  double l1_;
  double l2_;
};

}  // namespace gramfit::detail

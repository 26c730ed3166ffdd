// The penalty as solvers use it: its value, proximal step, optimality conditions and conjugate.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "moments/statistics.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

/// One column's part of the objective. A `Group` joins the L1 parts of several.
struct Term {
  /// The coefficient of the empty model: zero, or the bound that is nearest to it.
  [[nodiscard]] double rest() const { return bounds.clamp(0); }

  /// The centred sum of squares, which is zero for a constant column, and its root.
  double squares;
  double norm;
  /// The penalty weights, which multiply the strengths of the L1 and L2 parts.
  double l1;
  double l2;
  Interval bounds = {};
};

inline constexpr Term kUnitTerm{1, 1, 1, 1};

std::vector<Term> terms_of(const Statistics& statistics, const Penalty& penalty);

/// The coefficients of the empty model.
Array at_rest(std::span<const Term> terms);

/// g(b) = l1 |b| + l2 b^2 / 2 for each term, in the objective |r|^2 / 2 + sum(g(b)). It is
/// infinite beyond the bounds. A `correlation` is x'r, the negative gradient of the loss.
class Regularizer {
 public:
  Regularizer(const Penalty& penalty, double weight)
      : weight_(weight),
        bounded_(is_bounded(penalty)),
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

  /// Whether a coefficient is neither zero nor on a bound, so that g is smooth around it.
  [[nodiscard]] bool is_free(const Term& term, double coef) const {
    return bounded_ ? coef != 0 && term.bounds.surrounds(coef) : coef != 0;
  }

  /// Where g is smooth, on the side of zero that `side` is. A step must stop at its ends.
  [[nodiscard]] Interval piece(const Term& term, double side) const {
    Interval piece = term.bounds;
    if (l1(term) > 0 && side >= 0) piece.lower = std::max(piece.lower, 0.0);
    if (l1(term) > 0 && side <= 0) piece.upper = std::min(piece.upper, 0.0);
    return piece;
  }

  /// Where a move ends, if it must keep to the piece that it starts in.
  [[nodiscard]] double stop(const Term& term, double from, double to) const {
    return !bounded_ && from * to > 0 ? to : piece(term, from).clamp(to);
  }

  /// g(coef)
  [[nodiscard]] double penalty(const Term& term, double coef) const {
    return l1(term) * std::abs(coef) + l2(term) * coef * coef / 2;
  }

  /// g(to) - g(from), in a form that keeps its digits however small the move.
  [[nodiscard]] double change(const Term& term, double from, double to) const {
    return l1(term) * (std::abs(to) - std::abs(from)) + l2(term) * (from + to) / 2 * (to - from);
  }

  /// What the KKT conditions bound by l1 at rest: the correlation, in the directions that the
  /// bounds let the coefficient leave in. It is negative if they block it.
  [[nodiscard]] double absolute_gradient(const Term& term, double correlation) const {
    if (!bounded_) return std::abs(correlation);
    const double blocked = Interval{}.lower;
    return std::max(term.bounds.upper > term.rest() ? correlation : blocked,
                    term.bounds.lower < term.rest() ? -correlation : blocked);
  }

  /// The proximal step of the nonsmooth part: the b that minimises (b - value)^2 / 2 + step l1 |b|.
  [[nodiscard]] double prox(const Term& term, double value, double step) const {
    return feasible(term, soft_threshold(value, step * l1(term)));
  }

  /// The coefficient that minimises the objective, if the others stay as they are. `inverse` is one
  /// over the curvature.
  [[nodiscard]] double minimiser(const Term& term, double coef, double correlation,
                                 double inverse) const {
    return feasible(term, soft_threshold(correlation + term.squares * coef, l1(term)) * inverse);
  }

  /// The correlations for which a coefficient is the minimum.
  [[nodiscard]] Interval subdifferential(const Term& term, double coef) const {
    Interval slopes;
    if (coef > term.bounds.lower) slopes.lower = l2(term) * coef + (coef > 0 ? 1 : -1) * l1(term);
    if (coef < term.bounds.upper) slopes.upper = l2(term) * coef + (coef < 0 ? -1 : 1) * l1(term);
    return slopes;
  }

  /// The signed distance from the correlation to the subdifferential: zero at the minimum.
  [[nodiscard]] double kkt_residual(const Term& term, double coef, double correlation) const {
    if (bounded_) return correlation - subdifferential(term, coef).clamp(correlation);
    if (coef == 0) return soft_threshold(correlation, l1(term));
    return correlation - (l2(term) * coef + std::copysign(l1(term), coef));
  }

  /// g(coef) + g*(dual) - dual coef, for the convex conjugate g*. With no L2 part, the dual may
  /// exceed l1 only towards a bound that the coefficient is on.
  [[nodiscard]] double fenchel_gap(const Term& term, double coef, double dual) const {
    const double excess = soft_threshold(dual, l1(term));
    double best = excess != 0 && is_blocked(term, coef, excess) ? coef : term.rest();
    if (l2(term) > 0) best = term.bounds.clamp(excess / l2(term));
    return std::max(change(term, best, coef) - dual * (coef - best), 0.0);
  }

  /// Whether a coefficient is on the bound that lies in a direction.
  [[nodiscard]] static bool is_blocked(const Term& term, double coef, double direction) {
    return direction > 0 ? coef >= term.bounds.upper : coef <= term.bounds.lower;
  }

 private:
  /// With no branch on the sign. Adding zero turns -0 into 0.
  static double soft_threshold(double value, double threshold) {
    return std::copysign(std::max(std::abs(value) - threshold, 0.0), value) + 0.0;
  }

  [[nodiscard]] double feasible(const Term& term, double coef) const {
    return bounded_ ? term.bounds.clamp(coef) : coef;
  }

  double weight_;
  /// If not, the bounds are never read.
  bool bounded_;
  double alpha_ = 0;
  /// The strengths for an alpha of one.
  double l1_;
  double l2_;
};

}  // namespace gramfit::detail

#include "descent/sharpen.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "direct/factor.hpp"
#include "model/objective.hpp"

namespace gramfit::detail {
namespace {

/// As a share of a product: what is taken for its rounding, and what damps a singular support.
constexpr double kResolution = 1e-25;

class ActiveSet {
 public:
  ActiveSet(const Sums& sums, Index target, std::span<const Term> terms, const Optimality& judge,
            const Array& coef)
      : sums_(sums), target_(target), terms_(terms), judge_(judge), coef_(coef) {
    for (const double each : coef) signs_.push_back(each == 0 ? 0 : std::copysign(1.0, each));
  }

  /// Gives the greatest error. Once the support is at its own minimum, admits the worst column.
  double survey(double tol) {
    pulls_ = sums_.xy[target_];
    pulls_.add(-1.0, sums_.xx * coef_);
    double reach = std::sqrt(sums_.yy.high[target_]);
    for (Index j = 0; j < coef_.size(); ++j) reach += terms_[j].length * std::abs(coef_.high[j]);
    double inside = 0;
    double outside = 0;
    Index worst = -1;
    for (Index j = 0; j < coef_.size(); ++j) {
      const Term& term = terms_[j];
      const double l1 = judge_.l1(term);
      const bool idle = signs_[j] == 0;
      if (term.length == 0 || (idle && judge_.pressure(pulls_.high[j]) <= l1)) continue;
      const double sign = idle ? std::copysign(1.0, pulls_.high[j]) : signs_[j];
      pulls_.set(j, pulls_[j] - coef_[j] * judge_.l2(term) - sign * l1);
      const double noise = 10 * kResolution * reach * term.length;
      const double error = std::abs(pulls_.high[j]) / (l1 + noise / tol);
      if (idle && error > outside) worst = j;
      (idle ? outside : inside) = std::max(idle ? outside : inside, error);
    }
    if (inside <= tol && outside > tol) signs_[worst] = std::copysign(1.0, pulls_.high[worst]);
    return std::max(inside, outside);
  }

  /// Goes towards the minimum over the support, as far as the first coefficient to reach zero.
  void step(Team& team) {
    std::vector<Index> support;
    for (Index j = 0; j < coef_.size(); ++j) {
      if (signs_[j] != 0) support.push_back(j);
    }
    const Index size = std::ssize(support);
    const Sums own = sums_.select(support);
    System system{own.xx, {}, std::vector<double>(size), std::vector<bool>(size)};
    ExtendedVector right(size);
    for (Index i = 0; i < size; ++i) {
      const Term& term = terms_[support[i]];
      system.ridge.push_back(judge_.l2(term) + kResolution * term.squares);
      right.set(i, pulls_[support[i]]);
    }
    const ExtendedVector step = Factor::of(system, team)->solve(right);
    Extended share = 1;
    Index blocker = -1;
    for (Index i = 0; i < size; ++i) {
      const Index j = support[i];
      if (!judge_.has_corner(terms_[j]) || step.high[i] * signs_[j] >= 0) continue;
      if (const Extended reach = -coef_[j] / step[i]; reach.high < share.high) {
        share = reach;
        blocker = j;
      }
    }
    for (Index i = 0; i < size; ++i) {
      const Index j = support[i];
      coef_.set(j, coef_[j] + share * step[i]);
      if (j == blocker || (judge_.has_corner(terms_[j]) && coef_.high[j] * signs_[j] < 0)) {
        coef_.set(j, 0.0);
        signs_[j] = 0;
      }
    }
  }

  [[nodiscard]] const Array& coef() const { return coef_.high; }

 private:
  const Sums& sums_;
  Index target_;
  std::span<const Term> terms_;
  const Optimality& judge_;
  ExtendedVector coef_;
  ExtendedVector pulls_;
  /// Zero outside the support.
  std::vector<double> signs_;
};

}  // namespace

bool is_blurred(double terms, double objective) { return !(kEpsilon * terms <= 1e-8 * objective); }

double sharpen(const Sums& sums, Index target, std::span<const Term> terms, const Optimality& judge,
               double tol, Array& coef, Team& team) {
  ActiveSet set(sums, target, terms, judge, coef);
  const double wanted = std::max(tol, kEpsilon);
  double error = set.survey(wanted);
  for (Index steps = 0; error > wanted && steps < 100 + 10 * std::ssize(terms); ++steps) {
    team.poll();
    set.step(team);
    error = set.survey(wanted);
  }
  coef = set.coef();
  return error <= wanted ? std::min(error, tol) : error;
}

}  // namespace gramfit::detail

#include "solvers/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "linalg/factor.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {
namespace {

/// As a fraction of a product: what is taken for its rounding, and what damps a singular support.
constexpr double kResolution = 1e-25;

class ActiveSet {
 public:
  ActiveSet(const MomentsData& sums, Index target, std::span<const Term> terms, const KktCheck& kkt,
            const Array& coef)
      : sums_(sums), target_(target), terms_(terms), kkt_(kkt), coef_(coef) {
    for (const double each : coef) signs_.push_back(each == 0 ? 0 : std::copysign(1.0, each));
  }

  /// Gives the greatest error. Once the support is at its own minimum, admits the worst column.
  double survey(double tol) {
    kkt_residuals_ = sums_.xy[target_];
    kkt_residuals_.add(-1.0, sums_.xx * coef_);
    double reach = std::sqrt(sums_.yy.high[target_]);
    for (Index j = 0; j < coef_.size(); ++j) reach += terms_[j].length * std::abs(coef_.high[j]);
    double inside = 0;
    double outside = 0;
    Index worst = -1;
    for (Index j = 0; j < coef_.size(); ++j) {
      const Term& term = terms_[j];
      const double l1 = kkt_.l1(term);
      const bool idle = signs_[j] == 0;
      if (term.length == 0 || (idle && kkt_.absolute_gradient(kkt_residuals_.high[j]) <= l1))
        continue;
      const double sign = idle ? std::copysign(1.0, kkt_residuals_.high[j]) : signs_[j];
      kkt_residuals_.set(j, kkt_residuals_[j] - coef_[j] * kkt_.l2(term) - sign * l1);
      const double noise = 10 * kResolution * reach * term.length;
      const double error = std::abs(kkt_residuals_.high[j]) / (l1 + noise / tol);
      if (idle && error > outside) worst = j;
      (idle ? outside : inside) = std::max(idle ? outside : inside, error);
    }
    if (inside <= tol && outside > tol)
      signs_[worst] = std::copysign(1.0, kkt_residuals_.high[worst]);
    return std::max(inside, outside);
  }

  /// Goes towards the minimum over the support, as far as the first coefficient to reach zero.
  void step(ThreadPool& pool) {
    std::vector<Index> support;
    for (Index j = 0; j < coef_.size(); ++j) {
      if (signs_[j] != 0) support.push_back(j);
    }
    const Index size = std::ssize(support);
    const MomentsData own = sums_.select(support);
    System system{own.xx, {}, std::vector<double>(size), std::vector<bool>(size)};
    ExtendedVector right(size);
    for (Index i = 0; i < size; ++i) {
      const Term& term = terms_[support[i]];
      system.ridge.push_back(kkt_.l2(term) + kResolution * term.squares);
      right.set(i, kkt_residuals_[support[i]]);
    }
    const ExtendedVector step = Factor::of(system, pool)->solve(right);
    Extended fraction = 1;
    Index blocker = -1;
    for (Index i = 0; i < size; ++i) {
      const Index j = support[i];
      if (!kkt_.is_nonsmooth(terms_[j]) || step.high[i] * signs_[j] >= 0) continue;
      if (const Extended reach = -coef_[j] / step[i]; reach.high < fraction.high) {
        fraction = reach;
        blocker = j;
      }
    }
    for (Index i = 0; i < size; ++i) {
      const Index j = support[i];
      coef_.set(j, coef_[j] + fraction * step[i]);
      if (j == blocker || (kkt_.is_nonsmooth(terms_[j]) && coef_.high[j] * signs_[j] < 0)) {
        coef_.set(j, 0.0);
        signs_[j] = 0;
      }
    }
  }

  [[nodiscard]] const Array& coef() const { return coef_.high; }

 private:
  const MomentsData& sums_;
  Index target_;
  std::span<const Term> terms_;
  const KktCheck& kkt_;
  ExtendedVector coef_;
  ExtendedVector kkt_residuals_;
  /// Zero outside the support.
  std::vector<double> signs_;
};

}  // namespace

bool is_blurred(double terms, double objective) { return !(kEpsilon * terms <= 1e-8 * objective); }

double sharpen(const MomentsData& sums, Index target, std::span<const Term> terms,
               const KktCheck& kkt, double tol, Array& coef, ThreadPool& pool) {
  ActiveSet set(sums, target, terms, kkt, coef);
  const double wanted = std::max(tol, kEpsilon);
  double error = set.survey(wanted);
  for (Index steps = 0; error > wanted && steps < 100 + 10 * std::ssize(terms); ++steps) {
    pool.poll();
    set.step(pool);
    error = set.survey(wanted);
  }
  coef = set.coef();
  return error <= wanted ? std::min(error, tol) : error;
}

}  // namespace gramfit::detail

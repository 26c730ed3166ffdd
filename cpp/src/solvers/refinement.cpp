#include "solvers/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "linalg/factor.hpp"
#include "solvers/active_set_step.hpp"

namespace gramfit::detail {
namespace {

/// The relative error of a product in double-double.
constexpr double kResolution = 1e-30;
/// Added to the diagonal, as a fraction of it, so that a singular support still factors.
constexpr double kDamping = 1e-26;
constexpr double kUnresolved = std::numeric_limits<double>::quiet_NaN();

class Refinement {
 public:
  Refinement(const CoordinateProblem& problem, Index target, std::span<const Term> terms,
             const Regularizer& regularizer, const Array& coef)
      : problem_(problem), target_(target), terms_(terms), penalty_(regularizer), coef_(coef) {
    for (const double each : coef) signs_.push_back(each == 0 ? 0 : std::copysign(1.0, each));
  }

  /// Returns the greatest KKT error. Once the support is at its own minimum, adds the worst column.
  double check(double tol) {
    residuals_ = problem_.extended_correlation(target_, coef_);
    const double target_norm = std::sqrt(problem_.statistics().squares[coef_.size() + target_]);
    double size = target_norm;
    for (Index j = 0; j < coef_.size(); ++j) size += terms_[j].norm * std::abs(coef_.high[j]);
    double inside = 0;
    double outside = 0;
    Index worst = -1;
    for (Index j = 0; j < coef_.size(); ++j) {
      const Term& term = terms_[j];
      const bool active = signs_[j] != 0;
      const double sign = active ? signs_[j] : std::copysign(1.0, residuals_.high[j]);
      const bool allowed = active || penalty_.absolute_gradient(residuals_.high[j]) > 0;
      residuals_.set(j, residuals_[j] - coef_[j] * penalty_.l2(term) - sign * penalty_.l1(term));
      const double noise =
          (penalty_.penalty(term, 1) > 0 ? kResolution : 100 * kDamping) * size * term.norm;
      // What sets such a column apart from the others may be lost even in double-double.
      if (term.norm > 1e24 * target_norm && noise > 1e-3 * penalty_.l1(term) &&
          penalty_.l1(term) > 0)
        return kUnresolved;
      if (term.norm == 0 || !allowed || (!active && sign * residuals_.high[j] <= 0)) continue;
      // Only the L2 part decides how collinear columns share their effect, however small it is.
      const double scale =
          penalty_.l2(term) > 0 ? penalty_.l2(term) * std::abs(coef_.high[j]) : penalty_.l1(term);
      const double error = std::abs(residuals_.high[j]) / (scale + noise / tol);
      if (!active && error > outside) worst = j;
      double& greatest = active ? inside : outside;
      greatest = std::max(greatest, error);
    }
    if (inside <= tol && outside > tol) signs_[worst] = std::copysign(1.0, residuals_.high[worst]);
    return std::max(inside, outside);
  }

  void step(ThreadPool& pool) {
    std::vector<Index> support;
    for (Index j = 0; j < coef_.size(); ++j) {
      if (signs_[j] != 0) support.push_back(j);
    }
    const Index size = std::ssize(support);
    const Symmetric products = problem_.extended_products(support);
    System system{products, {}, std::vector<double>(size), std::vector<bool>(size)};
    ExtendedVector right(size);
    std::vector<Extended> coef;
    Array signs;
    for (const Index j : support) {
      system.ridge.push_back(penalty_.l2(terms_[j]) + kDamping * terms_[j].squares);
      right.set(std::ssize(coef), residuals_[j]);
      coef.push_back(coef_[j]);
      signs.push_back(penalty_.is_nonsmooth(terms_[j]) ? signs_[j] : 0);
    }
    const ExtendedVector newton = Factor::of(system, pool)->solve(right);
    std::vector<Extended> step(size);
    for (Index i = 0; i < size; ++i) step[i] = newton[i];
    take_active_set_step<Extended>(coef, step, signs);
    for (Index i = 0; i < size; ++i) {
      coef_.set(support[i], coef[i]);
      if (coef[i].high == 0 && signs[i] != 0) signs_[support[i]] = 0;
    }
  }

  [[nodiscard]] const Array& coef() const { return coef_.high; }

 private:
  const CoordinateProblem& problem_;
  Index target_;
  std::span<const Term> terms_;
  const Regularizer& penalty_;
  ExtendedVector coef_;
  /// The KKT residuals.
  ExtendedVector residuals_;
  /// Zero outside the support.
  std::vector<double> signs_;
};

}  // namespace

double refine(const CoordinateProblem& problem, Index target, std::span<const Term> terms,
              const Regularizer& regularizer, double tol, Array& coef, ThreadPool& pool) {
  Refinement refinement(problem, target, terms, regularizer, coef);
  const double wanted = std::max(tol, kEpsilon);
  const Index max_steps = 100 + 10 * std::min<Index>(std::ssize(terms), problem.statistics().rows);
  double error = refinement.check(wanted);
  for (Index steps = 0; error > wanted && steps < max_steps; ++steps) {
    pool.poll();
    refinement.step(pool);
    error = refinement.check(wanted);
  }
  coef = refinement.coef();
  return error <= wanted ? std::min(error, tol) : std::fmin(error, 1);
}

}  // namespace gramfit::detail

#include "solvers/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "linalg/cholesky.hpp"
#include "linalg/factor.hpp"
#include "solvers/active_set.hpp"
#include "solvers/active_set_step.hpp"

namespace gramfit::detail {
namespace {

/// The relative error of a product in double-double.
constexpr double kResolution = 1e-30;
/// Added to the diagonal, as a fraction of it, so that a singular support still factors.
constexpr double kDamping = 1e-26;
/// The same for a factor in double, which serves while each whole step leaves at most `kProgress`
/// of the error.
constexpr double kRoughDamping = 1e-14;
constexpr double kProgress = 0.1;
/// A group is taken to be zero once a step leaves this fraction of its norm.
constexpr double kVanished = 1e-6;
constexpr double kUnresolved = std::numeric_limits<double>::quiet_NaN();

class Refinement {
 public:
  Refinement(const CoordinateProblem& problem, Index target, std::span<const Term> terms,
             std::span<const Group> groups, const Regularizer& regularizer,
             const Subproblem& subproblem, const Array& coef)
      : problem_(problem),
        target_(target),
        terms_(terms),
        separable_(terms.begin(), terms.end()),
        groups_(groups),
        penalty_(regularizer),
        subproblem_(subproblem),
        coef_(coef),
        signs_(coef.size()),
        rough_(groups.empty()) {
    separate(groups, separable_);
    for (Index j = 0; j < coef_.size(); ++j) restart(j, coef[j]);
  }

  /// Returns the greatest KKT error. Once the support is at its own minimum, adds the worst column.
  double check(double tol) {
    residuals_ = problem_.extended_correlation(target_, coef_);
    const double target_norm = std::sqrt(problem_.statistics().squares[coef_.size() + target_]);
    double size = target_norm;
    for (Index j = 0; j < coef_.size(); ++j) size += terms_[j].norm * std::abs(coef_.high[j]);
    const Array correlation = residuals_.high;
    Array slopes(terms_.size());
    for (const Group& group : groups_)
      group.subgradient(penalty_, terms_, coef_.high, correlation, slopes);
    double entering_sign = 0;
    double inside = 0;
    double outside = 0;
    Index worst = -1;
    for (Index j = 0; j < coef_.size(); ++j) {
      const Term& term = terms_[j];
      const bool active = signs_[j] != 0;
      const Extended smooth = residuals_[j] - coef_[j] * penalty_.l2(term) - slopes[j];
      const double side = coef_.high[j] != 0 ? coef_.high[j] : smooth.high;
      const double sign = active ? signs_[j] : std::copysign(1.0, side);
      residuals_.set(j, smooth - sign * penalty_.l1(separable_[j]));
      const Interval piece = penalty_.piece(separable_[j], sign);
      const bool may_move = active || (residuals_.high[j] > 0 ? coef_.high[j] < piece.upper
                                                              : coef_.high[j] > piece.lower);
      const double noise =
          (penalty_.penalty(term, 1) > 0 ? kResolution : 100 * kDamping) * size * term.norm;
      // What sets such a column apart from the others may be lost even in double-double.
      if (term.norm > 1e24 * target_norm && noise > 1e-3 * penalty_.l1(term) &&
          penalty_.l1(term) > 0)
        return kUnresolved;
      if (term.norm == 0 || !may_move) continue;
      // Only the L2 part decides how collinear columns share their effect, however small it is.
      const bool by_ridge =
          penalty_.l2(term) > 0 && penalty_.l1(separable_[j]) == penalty_.l1(term);
      const double scale =
          by_ridge ? penalty_.l2(term) * std::abs(coef_.high[j]) : penalty_.l1(term);
      const double error = std::abs(residuals_.high[j]) / (scale + noise / tol);
      if (!active && error > outside) {
        worst = j;
        entering_sign = sign;
      }
      double& greatest = active ? inside : outside;
      greatest = std::max(greatest, error);
    }
    const double before = std::exchange(inside_, inside);
    if (whole_step_ && inside > std::max(tol, kProgress * before)) rough_ = false;
    moved_ = inside <= tol && outside > tol && enter_group(worst, correlation);
    if (inside <= tol && outside > tol && !moved_) signs_[worst] = entering_sign;
    return std::max(inside, outside);
  }

  void step(double tol, ThreadPool& pool) {
    if (moved_) return;
    std::vector<Index> support;
    for (Index j = 0; j < coef_.size(); ++j) {
      if (signs_[j] != 0) support.push_back(j);
    }
    const Index size = std::ssize(support);
    ExtendedVector right(size);
    std::vector<Extended> coef;
    std::vector<Interval> pieces;
    for (const Index j : support) {
      right.set(std::ssize(coef), residuals_[j]);
      coef.push_back(coef_[j]);
      pieces.push_back(penalty_.piece(separable_[j], signs_[j]));
    }
    rough_ = rough_ && update_rough_factor(support, pool);
    const ExtendedVector newton = rough_ ? rough_step(support) : exact_step(support, right, pool);
    Array whole_step(terms_.size());
    for (Index i = 0; i < size; ++i) whole_step[support[i]] = newton.high[i];
    const Group* leaving = nullptr;
    double limit = 1;
    for (const Group& group : groups_) {
      if (const double to_zero = group.fraction_to_zero(coef_.high, whole_step); to_zero < limit) {
        limit = to_zero;
        leaving = &group;
      }
    }
    const double length = leaving == nullptr ? 0 : leaving->norm(coef_.high);
    std::vector<Extended> step(size);
    for (Index i = 0; i < size; ++i) step[i] = newton[i] * limit;
    const double fraction = take_active_set_step<Extended>(coef, step, pieces).high;
    whole_step_ = fraction == 1 && inside_ > tol;
    if (fraction == 0) rough_ = false;
    for (Index i = 0; i < size; ++i) {
      coef_.set(support[i], coef[i]);
      const bool at_end = coef[i].high == pieces[i].lower || coef[i].high == pieces[i].upper;
      if (at_end && coef[i].low == 0) signs_[support[i]] = 0;
    }
    // A group that only passes by zero is turning. One that heads straight for it leaves.
    if (leaving == nullptr || leaving->norm(coef_.high) > kVanished * length) return;
    for (const Index j : leaving->members) restart(j, 0);
  }

  [[nodiscard]] const Array& coef() const { return coef_.high; }

 private:
  [[nodiscard]] ExtendedVector exact_step(std::span<const Index> support,
                                          const ExtendedVector& right, ThreadPool& pool) const {
    const Index size = std::ssize(support);
    std::vector<Index> rows(terms_.size(), -1);
    for (Index i = 0; i < size; ++i) rows[support[i]] = i;
    Symmetric products = problem_.extended_products(support);
    for (const Group& group : groups_) {
      group.hessian(penalty_, coef_.high, [&](Index j, Index k, double cell) {
        if (rows[k] >= 0 && rows[k] <= rows[j])
          products.set(rows[j], rows[k], products(rows[j], rows[k]) + cell);
      });
    }
    System system{products, {}, std::vector<double>(size), std::vector<bool>(size)};
    for (const Index j : support)
      system.ridge.push_back(penalty_.l2(terms_[j]) + kDamping * terms_[j].squares);
    return Factor::of(system, pool)->solve(right);
  }

  /// Makes `factor_` that of the support. Fails if rounding, or the working set, does not allow it.
  bool update_rough_factor(std::span<const Index> support, ThreadPool& pool) {
    for (Index i = std::ssize(members_) - 1; i >= 0; --i) {
      if (signs_[members_[i]] != 0) continue;
      factor_.remove(i);
      members_.erase(members_.begin() + i);
    }
    const Index first = std::ssize(members_);
    const Index size = std::ssize(support);
    if (first == size) return true;
    std::vector<bool> is_member(terms_.size());
    for (const Index j : members_) is_member[j] = true;
    std::ranges::copy_if(support, std::back_inserter(members_),
                         [&](Index j) { return !is_member[j]; });
    std::vector<Index> positions;
    positions.reserve(size);
    for (const Index j : members_) positions.push_back(subproblem_.position[j]);
    if (std::ranges::min(positions) < 0) return false;
    return extend_factor(factor_, subproblem_, positions, pool, [&](Index i) {
      const Term& term = terms_[members_[i]];
      return penalty_.l2(term) + kRoughDamping * term.squares;
    });
  }

  [[nodiscard]] ExtendedVector rough_step(std::span<const Index> support) const {
    Array solved;
    for (const Index j : members_) solved.push_back(residuals_.high[j]);
    factor_.solve(solved.data());
    ExtendedVector step(std::ssize(support));
    for (Index i = 0; i < step.size(); ++i)
      step.high[std::ranges::lower_bound(support, members_[i]) - support.begin()] = solved[i];
    return step;
  }

  void restart(Index j, double coef) {
    coef_.set(j, coef);
    signs_[j] = penalty_.is_free(terms_[j], coef) ? std::copysign(1.0, coef) : 0;
  }

  /// A group at zero has no Hessian, so a proximal step moves it. False if the column is in none.
  bool enter_group(Index column, Array correlation) {
    for (const Group& group : groups_) {
      if (std::ranges::count(group.members, column) == 0 || group.norm(coef_.high) > 0) continue;
      Array coef = coef_.high;
      group.prox(penalty_, terms_, static_cast<double>(group.size()), correlation, coef);
      for (const Index j : group.members) restart(j, coef[j]);
      return true;
    }
    return false;
  }

  const CoordinateProblem& problem_;
  Index target_;
  std::span<const Term> terms_;
  /// The terms, less what the groups stand for.
  std::vector<Term> separable_;
  std::span<const Group> groups_;
  const Regularizer& penalty_;
  const Subproblem& subproblem_;
  ExtendedVector coef_;
  /// The KKT residuals.
  ExtendedVector residuals_;
  /// The side of zero that each coefficient is on; zero for one that a kink holds.
  std::vector<double> signs_;
  /// Whether the last check moved a group, which leaves the residuals out of date.
  bool moved_ = false;
  /// The residuals are in double-double, so steps from a factor in double converge, unless the
  /// support is nearly singular. These are that factor, its columns, and whether it still serves.
  Cholesky factor_{0};
  std::vector<Index> members_;
  bool rough_;
  /// The greatest error in the support, and whether the last step should have removed it.
  double inside_ = 0;
  bool whole_step_ = false;
};

}  // namespace

double refine(const CoordinateProblem& problem, Index target, std::span<const Term> terms,
              std::span<const Group> groups, const Regularizer& regularizer,
              const Subproblem& subproblem, double tol, Array& coef, ThreadPool& pool) {
  if (regularizer.l1(kUnitTerm) == 0) groups = {};
  Refinement refinement(problem, target, terms, groups, regularizer, subproblem, coef);
  const double wanted = std::max(tol, kEpsilon);
  // Bounds may have to be met or left one at a time, and a group takes several steps to settle.
  const auto bounded =
      std::ranges::count_if(terms, [](const Term& t) { return t.bounds != Interval{}; });
  const Index changes =
      std::min<Index>(std::ssize(terms), problem.statistics().rows + std::min<Index>(bounded, 300));
  const Index max_steps = 100 + (groups.empty() ? 10 : 30) * changes;
  double error = refinement.check(wanted);
  for (Index steps = 0; error > wanted && steps < max_steps; ++steps) {
    pool.poll();
    refinement.step(wanted, pool);
    error = refinement.check(wanted);
  }
  coef = refinement.coef();
  return error <= wanted ? std::min(error, tol) : std::fmin(error, 1);
}

}  // namespace gramfit::detail

// The group lasso: the part of the penalty that does not separate over columns.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "penalty/regularizer.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// Columns whose L1 parts give way to l1 |weights * b|_2, where l1 is the penalty's strength. Their
/// bounds allow zero. Every array that a method takes is indexed as `members` are.
struct Group {
  [[nodiscard]] Index size() const { return std::ssize(members); }

  /// |weights * coef|_2
  [[nodiscard]] double norm(const Array& coef) const;
  /// What the KKT conditions bound by l1 if the group is zero: |correlation / weights|_2, in the
  /// directions that the bounds allow.
  [[nodiscard]] double dual_norm(const Regularizer& penalty, std::span<const Term> terms,
                                 const Array& correlation) const;
  /// norm(to) - norm(from), in a form that keeps its digits however small the move.
  [[nodiscard]] double change(const Array& from, const Array& to) const;

  /// Writes to `slopes` the subgradient that best meets the KKT conditions.
  void subgradient(const Regularizer& penalty, std::span<const Term> terms, const Array& coef,
                   const Array& correlation, Array& slopes) const;

  /// Minimises over the group, with the Hessian of the loss replaced by `inflation` times its
  /// diagonal: a proximal step that does not depend on units. Overwrites the `correlation`.
  void prox(const Regularizer& penalty, std::span<const Term> terms, double inflation,
            Array& correlation, Array& coef) const;

  /// Calls `add(i, j, cell)` on the Hessian's cells, for pairs of members. None if the group is 0.
  template <class Add>
  void hessian(const Regularizer& penalty, const Array& coef, const Add& add) const {
    // Along the coefficients the curvature is zero, and rounding must not make it negative.
    constexpr double kDiagonal = 1 + 1e-10;
    const double length = norm(coef);
    if (length == 0) return;
    const auto share = [&](Index i) { return weights[i] * coef[members[i]] / length; };
    for (Index i = 0; i < size(); ++i) {
      const double scale = penalty.l1(kUnitTerm) * weights[i] / length;
      for (Index j = 0; j < size(); ++j) {
        add(members[i], members[j],
            scale * weights[j] * ((i == j ? kDiagonal : 0) - share(i) * share(j)));
      }
    }
  }

  /// The fraction of a step at which the group passes by zero, or 1 if the step ends sooner.
  [[nodiscard]] double fraction_to_zero(const Array& coef, const Array& step) const;

  std::vector<Index> members;
  std::vector<double> weights;
};

/// The groups that hold several penalised columns. Any other column is a `Term` alone.
std::vector<Group> groups_of(const Penalty& penalty, std::span<const Term> terms);

/// Takes the L1 parts from the groups' members, which leaves the rest of the penalty.
void separate(std::span<const Group> groups, std::span<Term> terms);

/// Gives each member the correlation that stands to its L1 part as the group's does. What screens
/// or checks a column at zero then does the same for a group.
void pool_correlations(std::span<const Group> groups, const Regularizer& penalty,
                       std::span<const Term> terms, Array& correlation);

/// The separable penalty that touches the groups' from below, at these coefficients. Its duality
/// gap bounds theirs.
std::vector<Term> tangent_terms(std::span<const Group> groups, const Regularizer& penalty,
                                std::vector<Term> terms, const Array& coef,
                                const Array& correlation);

}  // namespace gramfit::detail

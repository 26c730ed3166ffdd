#include "penalty/groups.hpp"

#include <algorithm>

namespace gramfit::detail {
namespace {

constexpr int kMaxNewtonSteps = 100;

template <class Value>
double euclidean_norm(Index size, const Value& value) {
  double squares = 0;
  double sum = 0;
  for (Index i = 0; i < size; ++i) {
    const double each = value(i);
    squares += each * each;
    sum += std::abs(each);
  }
  if (sum == 0 || (squares > 1e-280 && squares < 1e280)) return std::sqrt(squares);
  double norm = 0;
  for (Index i = 0; i < size; ++i) norm = std::hypot(norm, value(i));
  return norm;
}

}  // namespace

double Group::norm(const Array& coef) const {
  return euclidean_norm(size(), [&](Index i) { return weights[i] * coef[members[i]]; });
}

double Group::dual_norm(const Regularizer& penalty, std::span<const Term> terms,
                        const Array& correlation) const {
  return euclidean_norm(size(), [&](Index i) {
    const Index j = members[i];
    return std::max(penalty.absolute_gradient(terms[j], correlation[j]), 0.0) / weights[i];
  });
}

double Group::change(const Array& from, const Array& to) const {
  const double both = norm(from) + norm(to);
  double sum = 0;
  for (Index i = 0; i < size() && both > 0; ++i) {
    const Index j = members[i];
    sum += weights[i] * (to[j] - from[j]) * (weights[i] * (to[j] + from[j]) / both);
  }
  return sum;
}

void Group::subgradient(const Regularizer& penalty, std::span<const Term> terms, const Array& coef,
                        const Array& correlation, Array& slopes) const {
  const double l1 = penalty.l1(kUnitTerm);
  if (const double length = norm(coef); length > 0) {
    for (Index i = 0; i < size(); ++i) {
      slopes[members[i]] = l1 * weights[i] * (weights[i] * coef[members[i]] / length);
    }
    return;
  }
  const double dual = dual_norm(penalty, terms, correlation);
  const double shrinkage = dual > l1 ? l1 / dual : 1;
  for (const Index j : members) {
    slopes[j] =
        penalty.absolute_gradient(terms[j], correlation[j]) > 0 ? shrinkage * correlation[j] : 0;
  }
}

void Group::prox(const Regularizer& penalty, std::span<const Term> terms, double inflation,
                 Array& correlation, Array& coef) const {
  const double l1 = penalty.l1(kUnitTerm);
  for (const Index j : members) correlation[j] += inflation * terms[j].squares * coef[j];
  if (dual_norm(penalty, terms, correlation) <= l1) {
    for (const Index j : members) coef[j] = 0;
    return;
  }
  // Given its norm t, the group's penalty acts as a ridge of l1 weight^2 / t. So t is the root of
  // t / norm(b(t)) - 1, which rises, and for like columns is linear. Bisection guards Newton.
  const auto curvature = [&](Index i) {
    return inflation * terms[members[i]].squares + penalty.l2(terms[members[i]]);
  };
  const auto shrink = [&](double ridge) {
    for (Index i = 0; i < size(); ++i) {
      const Index j = members[i];
      const double total = curvature(i) + ridge * weights[i] * weights[i];
      coef[j] = terms[j].bounds.clamp(correlation[j] / total);
    }
  };
  double length = norm(coef);
  if (length == 0 || l1 == 0) {
    shrink(0);
    length = norm(coef);
  }
  Interval bracket{.lower = 0};
  for (int steps = 0; steps < kMaxNewtonSteps && length > 0 && l1 > 0; ++steps) {
    const double inverse = 1 / length;
    double squares = 0;
    double slope = 0;
    for (Index i = 0; i < size(); ++i) {
      const Index j = members[i];
      const double response = 1 / (curvature(i) + l1 * inverse * weights[i] * weights[i]);
      const double unbounded = correlation[j] * response;
      const double value = terms[j].bounds.clamp(unbounded);
      const double share = weights[i] * value * inverse;
      squares += share * share;
      slope += share * share * (value == unbounded ? curvature(i) * response : 1);
    }
    const double excess = std::sqrt(squares) - 1;
    (excess > 0 ? bracket.lower : bracket.upper) = length;
    const double next = length * (1 + excess * (squares / slope));
    const bool settled = std::abs(next - length) <= 1e-8 * length;
    if (settled || bracket.surrounds(next)) {
      length = next;
    } else if (std::abs(excess) > 4 * kEpsilon) {
      length = std::isinf(bracket.upper) ? 1e3 * length
               : bracket.lower == 0      ? 1e-3 * length
                                         : std::sqrt(bracket.lower) * std::sqrt(bracket.upper);
    }
    if (settled || std::abs(excess) <= 4 * kEpsilon) break;
  }
  if (length > 0) shrink(l1 / length);
}

double Group::fraction_to_zero(const Array& coef, const Array& step) const {
  const double length = norm(coef);
  double inwards = 0;
  for (Index i = 0; i < size() && length > 0; ++i) {
    const double scale = weights[i] / length;
    inwards -= scale * coef[members[i]] * (scale * step[members[i]]);
  }
  return 1 / std::max(inwards, 1.0);
}

std::vector<Group> groups_of(const Penalty& penalty, std::span<const Term> terms) {
  std::vector<Group> groups;
  if (penalty.l1_ratio == 0) return groups;
  std::vector<Index> places(penalty.groups.size(), -1);
  const std::vector<Index> sizes = group_sizes(penalty);
  for (Index j = 0; j < std::ssize(sizes); ++j) {
    if (sizes[j] == 1 || terms[j].norm == 0 || terms[j].l1 == 0) continue;
    Index& place = places[penalty.groups[j]];
    if (place < 0) {
      place = std::ssize(groups);
      groups.emplace_back().members.reserve(sizes[j]);
      groups.back().weights.reserve(sizes[j]);
    }
    groups[place].members.push_back(j);
    groups[place].weights.push_back(terms[j].l1);
  }
  std::erase_if(groups, [](const Group& group) { return group.size() == 1; });
  return groups;
}

void separate(std::span<const Group> groups, std::span<Term> terms) {
  for (const Group& group : groups) {
    for (const Index j : group.members) terms[j].l1 = 0;
  }
}

void pool_correlations(std::span<const Group> groups, const Regularizer& penalty,
                       std::span<const Term> terms, Array& correlation) {
  for (const Group& group : groups) {
    const double dual = group.dual_norm(penalty, terms, correlation);
    for (Index i = 0; const Index j : group.members) {
      const double side = penalty.absolute_gradient(terms[j], 1) > 0 ? 1 : -1;
      correlation[j] = side * dual * group.weights[i++];
    }
  }
}

std::vector<Term> tangent_terms(std::span<const Group> groups, const Regularizer& penalty,
                                std::vector<Term> terms, const Array& coef,
                                const Array& correlation) {
  const double l1 = penalty.l1(kUnitTerm);
  if (groups.empty() || l1 == 0) return terms;
  Array slopes(terms.size());
  for (const Group& group : groups) {
    group.subgradient(penalty, terms, coef, correlation, slopes);
    for (const Index j : group.members) terms[j].l1 = std::abs(slopes[j]) / l1;
  }
  return terms;
}

}  // namespace gramfit::detail

#include "solvers/dual_newton.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// Coefficients are correlations over the ridge, so their error grows with the Jacobian's trace.
constexpr double kLargestTrace = 1e9;
constexpr int kMaxSteps = 100;
constexpr int kMaxSecants = 20;
constexpr Index kColumnsPerProduct = 256;
constexpr Index kRowsPerBand = 48;

}  // namespace

double DualNewton::cost() const {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const auto rows = static_cast<double>(subproblem_.set->dense_length());
  const KktCheck& kkt = subproblem_.kkt;
  if (rows == 0 || kkt.l2(kUnitTerm) == 0 || !subproblem_.groups.empty()) return kNever;
  double trace = 0;
  double entering = -static_cast<double>(members_.size());
  for (Index a = 0; a < std::ssize(subproblem_.coef); ++a) {
    const Term& term = subproblem_.terms[a];
    if (kkt.l2(term) == 0) return kNever;
    trace += term.squares / kkt.l2(term);
    entering += subproblem_.coef[a] != 0 ? 1 : 0;
  }
  if (trace > kLargestTrace || !fits_in_memory(4 * rows * rows)) return kNever;
  return 2 * tuning::cholesky_time(rows) +
         rows * rows * (0.5 + tuning::kMultiplyAdd * std::abs(entering) / 2) +
         subproblem_.set->costs().update * static_cast<double>(subproblem_.coef.size());
}

double DualNewton::coefficient(Index position, double correlation) const {
  const Term& term = subproblem_.terms[position];
  return subproblem_.kkt.minimiser(term, 0, correlation, 1 / subproblem_.kkt.l2(term));
}

std::vector<DualNewton::Change> DualNewton::changes_to(const Array& coef) const {
  std::vector<double> signs(coef.size());
  for (const Index j : members_) signs[subproblem_.position[j]] = -1;
  std::vector<Change> changes;
  for (Index a = 0; a < std::ssize(coef); ++a) {
    if (subproblem_.kkt.is_free(subproblem_.terms[a], coef[a])) ++signs[a];
    if (signs[a] != 0) changes.push_back({a, signs[a]});
  }
  return changes;
}

void DualNewton::add_outer_products(std::span<const Change> changes) {
  const Index n = outer_.size();
  for (Index b = 0; b * kColumnsPerProduct < std::ssize(changes); ++b) {
    const Range some = piece(b, kColumnsPerProduct, std::ssize(changes));
    const Index length = padded(some.size());
    const Index stride = vector_stride(length);
    Array plain(n * stride);
    Array scaled(n * stride);
    for (Index k = 0; k < some.size(); ++k) {
      const auto [a, sign] = changes[some.begin + k];
      const double* column = subproblem_.set->dense_column(a);
      const double weight = sign / subproblem_.terms[a].l2;
      added_ += std::max(weight, 0.0) * subproblem_.terms[a].squares;
      for (Index i = 0; i < n; ++i) {
        plain[i * stride + k] = column[i];
        scaled[i * stride + k] = weight * column[i];
      }
    }
    pool_.split(n, n * n * length < 4'000'000 ? n : kRowsPerBand, [&](Range rows) {
      for (Index first = rows.begin; first < rows.end; first += kRowsPerBand) {
        const Index count = std::min(kRowsPerBand, rows.end - first);
        kernels().multiply({{&scaled[first * stride], stride, count},
                            {plain.data(), stride, first + count},
                            length,
                            {outer_.row(first), outer_.vectors().stride, count}});
      }
    });
  }
}

bool DualNewton::factor(const Array& coef) {
  const Index n = subproblem_.set->dense_length();
  const double ridge = subproblem_.kkt.l2(kUnitTerm);
  const auto is_gone = [&](Index j) { return subproblem_.position[j] < 0; };
  if (outer_.size() == 0) factor_ = Cholesky(n);
  if (outer_.size() == 0 || added_ > 10 * kLargestTrace * ridge ||
      std::ranges::any_of(members_, is_gone)) {
    outer_ = Cholesky(n);
    members_.clear();
    added_ = 0;
  }
  add_outer_products(changes_to(coef));
  members_.clear();
  for (Index a = 0; a < std::ssize(coef); ++a) {
    if (subproblem_.kkt.is_free(subproblem_.terms[a], coef[a]))
      members_.push_back(subproblem_.columns[a]);
  }
  for (Index i = 0; i < n; ++i) {
    std::copy_n(outer_.row(i), i + 1, factor_.row(i));
    factor_.row(i)[i] += ridge;
  }
  corrections_.clear();
  return factor_.factor(0, pool_);
}

bool DualNewton::correct(Change change) {
  const double* column = subproblem_.set->dense_column(change.position);
  Array vector = newton_step(column);
  const double pivot = change.sign * subproblem_.kkt.l2(subproblem_.terms[change.position]) +
                       kernels().dot(vector.data(), column, std::ssize(vector));
  corrections_.push_back({std::move(vector), 1 / pivot});
  return pivot * change.sign > 0;
}

Array DualNewton::newton_step(const double* vector) const {
  const Index n = factor_.size();
  Array step(n);
  kernels().add_scaled(step.data(), subproblem_.kkt.l2(kUnitTerm), vector, n);
  factor_.solve(step.data());
  for (const Correction& each : corrections_)
    add_scaled(step, -each.factor * kernels().dot(each.vector.data(), vector, n), each.vector);
  return step;
}

double DualNewton::line_search(const Array& step, const Array& mismatch, const Array& coef,
                               const Array& correlation, const Array& slopes) const {
  const double descent = dot(step, mismatch);
  const double squares = dot(step, step);
  const auto derivative = [&](double fraction) {
    double sum = fraction * squares - descent;
    for (Index a = 0; a < std::ssize(coef); ++a)
      sum += slopes[a] * (coefficient(a, correlation[a] + fraction * slopes[a]) - coef[a]);
    return sum;
  };
  // The derivative rises, piecewise linearly. This is regula falsi, in its Illinois form.
  Interval bracket{0, 1};
  Interval values{-descent, derivative(1)};
  double fraction = 1;
  double value = values.upper;
  for (int i = 0; i < kMaxSecants && values.upper > 0 && std::abs(value) > 0.1 * descent; ++i) {
    fraction =
        std::lerp(bracket.lower, bracket.upper, values.lower / (values.lower - values.upper));
    const bool was_above = value > 0;
    value = derivative(fraction);
    (value > 0 ? bracket.upper : bracket.lower) = fraction;
    (value > 0 ? values.upper : values.lower) = value;
    if (was_above == (value > 0)) (was_above ? values.lower : values.upper) /= 2;
  }
  return fraction;
}

bool DualNewton::solve() {
  const WorkingSet& set = *subproblem_.set;
  const KktCheck& kkt = subproblem_.kkt;
  const Index size = std::ssize(subproblem_.coef);
  const auto rows = static_cast<double>(set.dense_length());
  const double most_corrections =
      (tuning::cholesky_time(rows) + rows * rows / 2) / tuning::triangular_solves_time(rows);
  if (!factor(subproblem_.coef)) return false;

  // The first step keeps to the present support, which the correlations would predict badly.
  Array coef = subproblem_.coef;
  std::vector<Interval> pieces(size);
  Array correlation(size);
  Array mismatch(set.dense_length());  // y - X coef - r
  const auto move = [&](Index a, double change) {
    kernels().add_scaled(mismatch.data(), -change, set.dense_column(a), std::ssize(mismatch));
  };
  const auto piece_at = [&](Index a, double value) {
    const Term& term = subproblem_.terms[a];
    return kkt.is_free(term, value) ? kkt.piece(term, value) : Interval{value, value};
  };
  for (Index a = 0; a < size; ++a) {
    const Term& term = subproblem_.terms[a];
    correlation[a] = set.correlation(a, subproblem_.state);
    pieces[a] = piece_at(a, coef[a]);
    if (!kkt.is_free(term, coef[a])) continue;
    const double change = kkt.kkt_residual(term, coef[a], correlation[a]) / kkt.l2(term);
    coef[a] += change;
    move(a, change);
  }

  Array slopes(size);
  for (int steps = 0; steps < kMaxSteps; ++steps) {
    pool_.poll();
    const Array step = newton_step(mismatch.data());
    for (Index a = 0; a < size; ++a)
      slopes[a] = kernels().dot(set.dense_column(a), step.data(), std::ssize(step));
    const double fraction = steps == 0 ? 1 : line_search(step, mismatch, coef, correlation, slopes);
    for (double& cell : mismatch) cell *= 1 - fraction;
    std::vector<Change> changes;
    bool exact = fraction == 1;
    for (Index a = 0; a < size; ++a) {
      const Term& term = subproblem_.terms[a];
      const bool was_free = pieces[a].lower < pieces[a].upper;
      const double linear = coef[a] + (was_free ? fraction * slopes[a] / kkt.l2(term) : 0);
      correlation[a] += fraction * slopes[a];
      coef[a] = coefficient(a, correlation[a]);
      const Interval piece = piece_at(a, coef[a]);
      if (std::exchange(pieces[a], piece) == piece) continue;
      exact = false;
      move(a, coef[a] - linear);
      if (kkt.is_free(term, coef[a]) != was_free) changes.push_back({a, was_free ? -1.0 : 1.0});
    }
    if (exact) {
      subproblem_.coef = std::move(coef);
      return true;
    }
    const bool few = static_cast<double>(changes.size()) < most_corrections &&
                     static_cast<double>(corrections_.size()) < rows / 4;
    if (few && std::ranges::all_of(changes, [&](Change change) { return correct(change); }))
      continue;
    if (!factor(coef)) return false;
  }
  return false;
}

}  // namespace gramfit::detail

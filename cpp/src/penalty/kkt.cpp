#include "penalty/kkt.hpp"

#include <limits>

namespace gramfit::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A direction that no step has met may hide at most this many times the tolerance.
constexpr double kMostHidden = 100;

}  // namespace

std::vector<Term> terms_of(const Statistics& statistics, const Penalty& penalty) {
  const ColumnPenalties penalty_weights =
      ColumnPenalties::penalty_weights(penalty, statistics.variance);
  std::vector<Term> terms(statistics.features());
  for (Index j = 0; j < statistics.features(); ++j) {
    const double squares = statistics.constant[j] ? 0 : statistics.squares[j];
    terms[j] = {squares, std::sqrt(squares), penalty_weights.l1[j], penalty_weights.l2[j]};
  }
  return terms;
}

KktCheck::KktCheck(const Statistics& statistics, Index target, std::span<const Term> terms,
                   const Penalty& penalty)
    : Regularizer(penalty, statistics.weight),
      target_length_(target < 0 ? 0
                                : std::sqrt(statistics.squares[statistics.features() + target])),
      least_l1_weight_(kInfinity),
      least_l1_per_length_(kInfinity),
      least_l2_per_square_(kInfinity),
      rounding_(statistics.stretch * kEpsilon) {
  for (const Term& term : terms) {
    if (term.length == 0) continue;
    if (term.l2 > 0) least_l2_per_square_ = std::min(least_l2_per_square_, term.l2 / term.squares);
    if (term.l1 == 0) continue;
    least_l1_weight_ = std::min(least_l1_weight_, term.l1);
    least_l1_per_length_ = std::min(least_l1_per_length_, term.l1 / term.length);
  }
  calibrate({}, {});
}

KktCheck KktCheck::at(double alpha) const {
  KktCheck other = *this;
  other.set_alpha(alpha);
  return other;
}

void KktCheck::calibrate(std::span<const Term> terms, const Array& coef) {
  double reach = target_length_;
  size_ = 0;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (coef[j] == 0) continue;
    reach += terms[j].length * std::abs(coef[j]);
    size_ = std::max(size_, curvature(terms[j]) * coef[j] * coef[j]);
  }
  size_ = std::sqrt(size_);
  noise_ = rounding_ * reach;
}

void KktCheck::allow_more_noise() {
  rounding_ = std::clamp(4096 * kEpsilon, rounding_, 2 * rounding_);
}

double KktCheck::error_scale(const Term& term, double excess) const {
  if (const double strength = l1(kUnitTerm); strength > 0 && least_l1_weight_ < kInfinity) {
    const double per_length = std::min(strength * least_l1_per_length_, target_length_);
    return std::min(strength * least_l1_weight_, per_length * term.length);
  }
  // Collinear columns curve by the ridge alone, and steps can settle without ever meeting that.
  const double ridge = l2(kUnitTerm);
  const double flattest =
      ridge > 0 ? std::min(flattest_, kMostHidden * ridge * least_l2_per_square_) : flattest_;
  return std::max(flattest * size_ * std::sqrt(curvature(term)), excess);
}

double KktCheck::error(std::span<const Term> terms, const Array& coef, const Array& correlation) {
  calibrate(terms, coef);
  double worst = 0;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    worst = std::max(worst, error(terms[j], kkt_residual(terms[j], coef[j], correlation[j])));
  }
  return worst;
}

Array KktCheck::step_scales(std::span<const Term> terms, std::span<const Index> alike) const {
  Array scales;
  for (const Term& term : terms) scales.push_back(term.length > 0 ? 1 / curvature(term) : 0);
  double least = kInfinity;
  for (const Index j : alike) least = std::min(least, scales[j]);
  for (const Index j : alike) scales[j] = least;
  return scales;
}

double KktCheck::gap(std::span<const Term> terms, const Array& coef, const Array& correlation,
                     double rss) const {
  // The dual point is the residuals, scaled down until the pure lasso columns admit them.
  double scale = 1;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    const Term& term = terms[j];
    const double pressed = absolute_gradient(correlation[j]) - noise(term);
    if (term.length > 0 && l2(term) == 0 && l1(term) > 0 && pressed > l1(term)) {
      scale = std::min(scale, l1(term) / pressed);
    }
  }
  double sum = (1 - scale) * (1 - scale) * rss / 2;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    const Term& term = terms[j];
    if (term.length == 0) continue;
    const double dual = scale * correlation[j];
    if (l1(term) == 0 && l2(term) == 0) {
      sum += std::pow(kkt_residual(term, coef[j], dual) / term.length, 2) / (2 * flattest_);
    } else {
      sum += std::max(penalty(term, coef[j]) + conjugate(term, dual) - dual * coef[j], 0.0);
    }
  }
  return sum / weight();
}

}  // namespace gramfit::detail

#include "penalty/kkt.hpp"

#include <limits>

namespace gramfit::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Along a direction that no step has explored, the error may be at most this many tolerances.
constexpr double kMaxHiddenError = 100;
/// A small error that leaves a coefficient on its bound is all of it, so bounds need more digits.
constexpr double kBoundedMargin = 1e-4;

}  // namespace

std::vector<Term> terms_of(const Statistics& statistics, const Penalty& penalty) {
  const auto weights = ColumnPenalties::penalty_weights(penalty, statistics.variance);
  std::vector<Term> terms(statistics.features());
  for (Index j = 0; j < statistics.features(); ++j) {
    const double squares = statistics.constant[j] ? 0 : statistics.squares[j];
    terms[j] = {squares, std::sqrt(squares), weights.l1[j], weights.l2[j], bounds_of(penalty, j)};
  }
  return terms;
}

Array at_rest(std::span<const Term> terms) {
  Array coef(terms.size());
  std::ranges::transform(terms, coef.begin(), &Term::rest);
  return coef;
}

KktCheck::KktCheck(const Statistics& statistics, Index target, std::span<const Term> terms,
                   const Penalty& penalty)
    : Regularizer(penalty, statistics.weight),
      target_norm_(target < 0 ? 0 : std::sqrt(statistics.squares[statistics.features() + target])),
      least_l1_weight_(kInfinity),
      least_l1_per_norm_(kInfinity),
      least_l2_per_square_(kInfinity),
      rounding_(statistics.rounding_inflation * kEpsilon),
      has_bounds_(is_bounded(penalty)) {
  for (const Term& term : terms) {
    if (term.norm == 0) continue;
    if (term.l2 > 0) least_l2_per_square_ = std::min(least_l2_per_square_, term.l2 / term.squares);
    if (term.l1 == 0) continue;
    least_l1_weight_ = std::min(least_l1_weight_, term.l1);
    least_l1_per_norm_ = std::min(least_l1_per_norm_, term.l1 / term.norm);
  }
  calibrate({}, {});
}

KktCheck KktCheck::at(double alpha) const {
  KktCheck other = *this;
  other.set_alpha(alpha);
  return other;
}

void KktCheck::calibrate(std::span<const Term> terms, const Array& coef) {
  double magnitude = target_norm_;
  largest_term_ = 0;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (coef[j] == 0) continue;
    magnitude += terms[j].norm * std::abs(coef[j]);
    if (!is_free(terms[j], coef[j])) continue;
    largest_term_ = std::max(largest_term_, curvature(terms[j]) * coef[j] * coef[j]);
  }
  largest_term_ = std::sqrt(largest_term_);
  noise_ = rounding_ * magnitude;
}

void KktCheck::allow_more_noise() {
  rounding_ = std::clamp(4096 * kEpsilon, rounding_, 2 * rounding_);
}

double KktCheck::error_scale(const Term& term, double excess) const {
  if (const double strength = l1(kUnitTerm); strength > 0 && least_l1_weight_ < kInfinity) {
    const double per_norm = std::min(strength * least_l1_per_norm_, target_norm_);
    return std::min(strength * least_l1_weight_, per_norm * term.norm);
  }
  // Along collinear columns only the ridge has curvature, and steps may never explore that
  // direction.
  const double ridge = l2(kUnitTerm);
  const double min_curvature =
      ridge > 0 ? std::min(min_curvature_, kMaxHiddenError * ridge * least_l2_per_square_)
                : min_curvature_;
  // A column in small units has a residual in proportion, however much curvature the ridge adds.
  const double size = has_bounds_ ? kBoundedMargin * term.norm : std::sqrt(curvature(term));
  return std::max(min_curvature * largest_term_ * size, excess);
}

double KktCheck::error(std::span<const Term> terms, const Array& coef, const Array& correlation) {
  calibrate(terms, coef);
  double worst = 0;
  // With no L1 part a term's scale is at least this times its norm, which rules most out cheaply.
  const double per_norm =
      l1(kUnitTerm) > 0 ? 0 : error_scale(kUnitTerm, 0) / std::sqrt(curvature(kUnitTerm));
  for (Index j = 0; j < std::ssize(terms); ++j) {
    const double residual = kkt_residual(terms[j], coef[j], correlation[j]);
    if (std::abs(residual) < worst * per_norm * terms[j].norm) continue;
    worst = std::max(worst, error(terms[j], residual));
  }
  return worst;
}

Array KktCheck::step_scales(std::span<const Term> terms, std::span<const Index> collinear) const {
  Array scales;
  scales.reserve(terms.size());
  for (const Term& term : terms) scales.push_back(term.norm > 0 ? 1 / curvature(term) : 0);
  double least = kInfinity;
  for (const Index j : collinear) least = std::min(least, scales[j] * norm_weight(terms[j]));
  for (const Index j : collinear) scales[j] = least / norm_weight(terms[j]);
  return scales;
}

double KktCheck::gap(std::span<const Term> terms, const Array& coef, const Array& correlation,
                     double rss) const {
  // The dual point is the residuals, rescaled to be feasible: |x'r| <= l1 wherever l2 is zero, and
  // no bound holds the coefficient.
  double scale = 1;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    const Term& term = terms[j];
    const double gradient = std::abs(correlation[j]) - noise(term);
    if (term.norm > 0 && l2(term) == 0 && l1(term) > 0 && gradient > l1(term) &&
        !is_blocked(term, coef[j], correlation[j])) {
      scale = std::min(scale, l1(term) / gradient);
    }
  }
  double sum = (1 - scale) * (1 - scale) * rss / 2;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    const Term& term = terms[j];
    if (term.norm == 0) continue;
    const double dual = scale * correlation[j];
    if (coef[j] == 0 && std::abs(dual) < l1(term)) continue;
    if (l1(term) == 0 && l2(term) == 0) {
      sum += std::pow(kkt_residual(term, coef[j], dual) / term.norm, 2) / (2 * min_curvature_);
    } else {
      sum += fenchel_gap(term, coef[j], dual);
    }
  }
  return sum / weight();
}

}  // namespace gramfit::detail

#include "selection/alpha_range.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/cholesky.hpp"
#include "penalty/groups.hpp"
#include "penalty/penalty.hpp"
#include "problem/moments_problem.hpp"
#include "solvers/coordinate_descent.hpp"

namespace gramfit::detail {
namespace {

/// Stands in for an l1_ratio of zero, where no alpha leaves a column out.
constexpr double kRidgeL1Ratio = 1e-3;
/// Keeps collinear columns of unit length solvable, and changes no other fit noticeably.
constexpr double kLeastRidge = 1e-12;
constexpr double kLeastEps = 1e-280;

bool has_lasso_part(const Penalty& penalty) {
  return penalty.kind == Penalty::Kind::elastic_net && penalty.l1_ratio > 0;
}

/// A penalty below this is negligible beside both the explained and the residual sum of squares.
/// Near an exact fit, the second term keeps the solvers within double precision.
double negligible_penalty(double fraction, double rss, double tss) {
  const double ess = std::max(tss - rss, 0.0);
  return std::max(fraction * std::min(rss, ess), 1e-7 * ess + kEpsilon * tss);
}

}  // namespace

AlphaRange::AlphaRange(const CoordinateProblem& problem, const Penalty& penalty, ThreadPool& pool)
    : problem_(problem),
      statistics_(problem.statistics()),
      terms_(terms_of(statistics_, penalty)),
      pool_(pool) {}

double AlphaRange::alpha_max(Index target, Options options) const {
  if (options.penalty.l1_ratio == 0) options.penalty.l1_ratio = kRidgeL1Ratio;
  const KktCheck unit = KktCheck(statistics_, target, terms_, options.penalty).at(1);
  const auto greatest = [&](const auto& absolute_gradient) {
    double alpha = 0;
    for (Index j = 0; j < std::ssize(terms_); ++j) {
      if (terms_[j].norm == 0 || terms_[j].l1 == 0) continue;
      const double slope = unit.l1(terms_[j]) + unit.l2(terms_[j]) * std::abs(terms_[j].rest());
      alpha = std::max(alpha, absolute_gradient(j) / slope);
    }
    return alpha;
  };
  const Array rest = at_rest(terms_);
  const std::vector<Group> groups = groups_of(options.penalty, terms_);
  Array correlation =
      rest == Array(rest.size()) ? problem_.cross(target) : problem_.correlation(target, rest);
  if (std::ranges::any_of(terms_, [](const Term& t) { return t.norm > 0 && t.l1 == 0; })) {
    // Fit the unpenalised columns first, at an alpha that no correlation can reach.
    double length = std::sqrt(statistics_.squares[statistics_.features() + target]);
    for (const Term& term : terms_) length += term.norm * std::abs(term.rest());
    double margin = 2;
    for (const Group& group : groups) margin = std::max(margin, static_cast<double>(group.size()));
    const double safe_alpha = greatest([&](Index j) { return margin * terms_[j].norm * length; });
    options.descent.tol *= 1e-4;
    const Point point =
        descend_path(problem_, target, options, {&safe_alpha, 1}, pool_).answer.front();
    correlation = problem_.correlation(target, point.coef(statistics_.features()));
    for (double& each : correlation) each *= 1 + 1e-9;  // a margin for that fit's error
  }
  pool_correlations(groups, unit, terms_, correlation);
  return greatest([&](Index j) { return unit.absolute_gradient(terms_[j], correlation[j]); });
}

double AlphaRange::largest(Index target, const Options& options) const {
  if (has_lasso_part(options.penalty)) return alpha_max(target, options);
  // Ridge shrinks by eigenvalue / (eigenvalue + alpha), and the trace bounds the eigenvalues.
  double largest_scale = 0;
  double trace = 0;
  for (const Term& term : terms_) {
    if (term.l2 == 0) continue;
    largest_scale = std::max(largest_scale, term.squares / term.l2);
    trace += term.squares / term.l2;
  }
  const double unit = ridge_alpha({options.penalty.kind, 1, 0}, statistics_.weight);
  return std::min(std::max(1e3 * largest_scale, 1e2 * trace) / unit, kMaxPenalty);
}

/// The n-th largest `size / factor` over the columns, for n rows, or else the smallest.
double AlphaRange::small_scale(double Term::* size, double Term::* factor) const {
  std::vector<double> scales;
  for (const Term& term : terms_) {
    if (term.norm > 0 && term.*factor > 0) scales.push_back(term.*size / term.*factor);
  }
  if (scales.empty()) return kMaxPenalty;
  const auto last = scales.begin() + std::min<Index>(std::ssize(scales), statistics_.rows) - 1;
  std::ranges::nth_element(scales, last, std::greater{});
  // Many smaller columns together may weigh more.
  const double rest = std::accumulate(last, scales.end(), 0.0);
  return size == &Term::squares ? std::max(*last, rest / static_cast<double>(statistics_.rows))
                                : *last;
}

double AlphaRange::penalty(const KktCheck& objective, std::span<const double> coef) const {
  double sum = 0;
  for (Index j = 0; j < std::ssize(coef); ++j) sum += objective.penalty(terms_[j], coef[j]);
  return sum;
}

const std::vector<Array>& AlphaRange::least_squares() const {
  std::call_once(solving_, [&] {
    const Index p = statistics_.features();
    const auto* moments = dynamic_cast<const MomentsProblem*>(&problem_);
    if (moments == nullptr || p + 1 >= statistics_.rows) return;
    Array scale(p);
    for (Index j = 0; j < p; ++j) scale[j] = terms_[j].norm > 0 ? 1 / terms_[j].norm : 0;
    Cholesky factor(p);
    for (double ridge = kLeastRidge;; ridge *= 100) {
      for (Index i = 0; i < p; ++i) {
        for (Index j = 0; j < i; ++j) factor.row(i)[j] = moments->row(i)[j] * scale[i] * scale[j];
        factor.row(i)[i] = 1 + ridge;
      }
      if (factor.factor(0, pool_)) break;
    }
    for (Index t = 0; t < statistics_.targets(); ++t) {
      Array& coef = least_squares_.emplace_back(problem_.cross(t));
      std::ranges::transform(coef, scale, coef.begin(), std::multiplies{});
      factor.solve(coef.data());
      std::ranges::transform(coef, scale, coef.begin(), std::multiplies{});
    }
  });
  return least_squares_;
}

double AlphaRange::min_alpha_ratio(double eps, double top, Index target, Options options) const {
  const double tss = statistics_.squares[statistics_.features() + target];
  const auto rows = static_cast<double>(statistics_.rows);
  const KktCheck objective(statistics_, target, terms_, options.penalty);
  const auto lower_until = [&](const auto& is_low_enough) {
    while (tss > 0 && eps > kLeastEps && !is_low_enough(objective.at(eps * top))) eps /= 10;
    return eps;
  };

  // With b the least-squares solution, RSS(alpha) - RSS(b) <= 2 penalty(b). That holds whatever
  // plateaus lie on the way, from a column in small units or from correlated ones.
  if (!least_squares().empty()) {
    const Array& coef = least_squares()[target];
    const double rss = problem_.residual_squares(target, coef);
    const double limit = negligible_penalty(std::min(1e-4, 1 / rows), rss, tss);
    return lower_until([&](const KktCheck& at) { return penalty(at, coef) <= limit; });
  }

  const double least_squared = small_scale(&Term::squares, &Term::l2);
  if (!has_lasso_part(options.penalty)) {
    return lower_until(
        [&](const KktCheck& at) { return at.l2(kUnitTerm) <= 1e-6 * least_squared; });
  }

  // Otherwise, fit to a loose tolerance. Stop when the rows are nearly interpolated; or when alpha
  // is small enough for any column to enter, and the penalty is small beside the fit.
  const double least_correlation = small_scale(&Term::norm, &Term::l1) * std::sqrt(tss);
  options.descent.tol = std::max(options.descent.tol, 0.01);
  return lower_until([&](const KktCheck& at) {
    options.penalty.alpha = eps * top;
    const Solution fit =
        coordinate_descent(problem_, target, options, statistics_.features(), pool_).answer;
    const auto support_size = static_cast<double>(columns_in_use(fit));
    if (fit.rss <= (2 * support_size >= rows ? 1e-3 : 1e-8) * tss) return true;
    return at.l1(kUnitTerm) <= 1e-3 * least_correlation &&
           at.l2(kUnitTerm) <= 1e-3 * least_squared &&
           penalty(at, fit.coef) <= negligible_penalty(1e-2, fit.rss, tss);
  });
}

}  // namespace gramfit::detail

#include "solvers/coordinate_descent.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "penalty/penalty.hpp"
#include "problem/conditioning.hpp"
#include "solvers/inner_solver.hpp"
#include "solvers/refinement.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// A spare column's correlation is at least this fraction of its penalty.
constexpr double kSpareMargin = 0.5;

/// The correlation of every column, at a point for some alpha. Those of a group are pooled.
struct Gradient {
  double alpha = 0;
  Array correlation;
};

/// Solves for a decreasing list of alphas. Each round chooses a working set, solves the next few
/// alphas within it, and then checks the KKT conditions over all columns.
class PathSolver {
 public:
  PathSolver(const CoordinateProblem& problem, Index target, const Options& options,
             std::vector<double> alphas, ThreadPool& pool)
      : problem_(problem),
        target_(target),
        pool_(pool),
        descent_(options.descent),
        alphas_(std::move(alphas)),
        terms_(terms_of(problem.statistics(), options.penalty)),
        groups_(groups_of(options.penalty, terms_)),
        l1_weights_(terms_.size()),
        subproblem_(problem, target, {problem.statistics(), target, terms_, options.penalty}),
        solver_(subproblem_, pool),
        points_(alphas_.size()),
        latest_{alphas_.front(), {}} {
    std::ranges::transform(terms_, l1_weights_.begin(), &Term::l1);
  }

  /// Returns the rounding error, and stops as soon as that is too large.
  double run(Index max_columns) {
    start();
    for (Index failures = 0; done_ < std::ssize(alphas_) && is_accepted(rounding_error_);) {
      Index end = std::min<Index>(done_ + (done_ < continuation_ ? 1 : problem_.schedule().window),
                                  std::ssize(alphas_));
      Choice choice = choose(end, failures);
      if (std::ssize(choice.columns) > max_columns) return Attempt<Solution>().error;
      subproblem_.choose(std::move(choice.columns), terms_, groups_);
      const double tol =
          std::max(tolerance(done_), tuning::kInnerTolerance * choice.excluded_error);
      if (tol > descent_.tol) end = done_ + 1;
      std::vector<Array> states;
      for (Index k = done_; k < end; ++k) states.push_back(solve(k, tol));
      tried_ = std::max(tried_, end);
      const Index before = done_;
      check_kkt(subproblem_.set->correlations(states));
      failures = done_ > before ? 0 : failures + 1;
    }
    return rounding_error_;
  }

  std::span<Point> points() { return std::span(points_).subspan(continuation_); }

  /// At the last alpha.
  [[nodiscard]] Solution solution() const {
    const Point& point = points_.back();
    const Array coef = point.coef(std::ssize(terms_));
    const double rss = refined_gap_ ? problem_.residual_squares(target_, coef)
                                    : subproblem_.set->residual_squares(coef, subproblem_.state);
    Solution solution = problem_.statistics().solution(target_, ExtendedVector(coef), rss);
    solution.stop = point.accuracy <= descent_.tol ? Stop::converged : Stop::max_iter;
    solution.iterations = point.iterations;
    solution.accuracy = point.accuracy;
    solution.dual_gap = refined_gap_ ? *refined_gap_ : gap(coef, rss);
    return solution;
  }

 private:
  struct Choice {
    std::vector<Index> columns;
    /// The largest KKT error among the candidates that were left out.
    double excluded_error = 0;
  };

  [[nodiscard]] double gap(const Array& coef, double rss) const {
    const KktCheck& kkt = subproblem_.kkt;
    if (groups_.empty()) return kkt.gap(terms_, coef, latest_.correlation, rss);
    const Array correlation = problem_.correlation(target_, coef);
    return kkt.gap(tangent_terms(groups_, kkt, terms_, coef, correlation), coef, correlation, rss);
  }

  /// With about as many columns as rows, or more, a cold start at a small alpha makes the support
  /// far too large, and it is slow to shrink. So this adds larger alphas first, solved to a loose
  /// tolerance.
  void add_continuation() {
    if (2 * std::ssize(terms_) < problem_.statistics().rows) return;
    const KktCheck kkt = subproblem_.kkt.at(alphas_.front());
    const double strength = kkt.l1(kUnitTerm);
    double ratio = 0;
    for (Index j = 0; j < std::ssize(terms_); ++j) {
      if (std::abs(latest_.correlation[j]) <= ratio * strength * l1_weights_[j]) continue;
      if (kkt.l1(terms_[j]) == 0 || terms_[j].norm == 0) continue;
      const double gradient = kkt.absolute_gradient(terms_[j], latest_.correlation[j]);
      ratio = std::max(ratio, gradient / kkt.l1(terms_[j]));
    }
    ratio = std::min(ratio, 1 / kEpsilon);
    while (ratio > tuning::kContinuationRatio) {
      ratio /= tuning::kContinuationFactor;
      alphas_.insert(alphas_.begin(), alphas_.front() * tuning::kContinuationFactor);
      ++continuation_;
    }
    points_.resize(alphas_.size());
    latest_.alpha = alphas_.front();
  }

  /// Starts from the given coefficients or else from zero, or as near as the bounds allow.
  void start() {
    const Index p = std::ssize(terms_);
    const bool warm = !descent_.start.empty();
    Array coef(p);
    bool at_zero = true;
    for (Index j = 0; j < p; ++j) {
      const Term& term = terms_[j];
      coef[j] = term.bounds.clamp(warm && term.norm > 0 ? descent_.start[target_ * p + j] : 0);
      if (coef[j] == 0) continue;
      at_zero = false;
      if (term.norm == 0) constants_.push_back(j);
    }
    cross_ = problem_.cross(target_);
    latest_.correlation = at_zero ? cross_ : problem_.correlation(target_, coef);
    pool_correlations(groups_, subproblem_.kkt, terms_, latest_.correlation);
    if (!warm) add_continuation();
    if (at_zero) return;
    store_all(coef, points_.front());
    tried_ = 1;
  }

  /// Completes every group of which a column is chosen. Returns how many that adds.
  Index complete_groups(std::vector<char>& chosen) const {
    Index added = 0;
    for (const Group& group : groups_) {
      if (std::ranges::none_of(group.members, [&](Index j) { return chosen[j] != 0; })) continue;
      for (const Index j : group.members) added += 1 - std::exchange(chosen[j], 1);
    }
    return added;
  }

  [[nodiscard]] double tolerance(Index k) const {
    return k < continuation_ ? std::max(descent_.tol, tuning::kContinuationTolerance)
                             : descent_.tol;
  }

  /// The support, and the columns likely to enter it before alpha `end`: screening by the gradient,
  /// and by its linear extrapolation along the path.
  [[nodiscard]] Choice choose(Index end, Index failures) const {
    const Index p = std::ssize(terms_);
    std::vector<char> chosen(p);
    for (Index k = std::max<Index>(done_ - 1, 0); k < tried_; ++k) {
      for (const Index j : points_[k].columns) chosen[j] = 1;
    }
    for (const Index j : constants_) chosen[j] = 0;
    const Index support_size = std::ranges::count(chosen, 1) + complete_groups(chosen);

    const KktCheck next = subproblem_.kkt.at(alphas_[done_]);
    const KktCheck last = subproblem_.kkt.at(alphas_[end - 1]);
    const Gradient& now = failed_.correlation.empty() ? latest_ : failed_;
    const KktCheck then = subproblem_.kkt.at(now.alpha);
    const double span = earlier_.correlation.empty() ? 0 : latest_.alpha - earlier_.alpha;
    const double ahead = span < 0 ? (alphas_[end - 1] - latest_.alpha) / span : 0;
    const Array& earlier = span < 0 ? earlier_.correlation : latest_.correlation;
    const CoordinateProblem::Schedule schedule = problem_.schedule();
    const double margin = schedule.takes_spares ? kSpareMargin : tuning::kScreeningMargin;
    const double threshold_now = margin * then.l1(kUnitTerm);
    const double threshold_last = tuning::kScreeningMargin * last.l1(kUnitTerm);
    std::vector<std::pair<double, Index>> candidates;
    Index likely = 0;
    for (Index j = 0; j < p; ++j) {
      const double extrapolated =
          latest_.correlation[j] + ahead * (latest_.correlation[j] - earlier[j]);
      if (std::max(std::abs(now.correlation[j]) - threshold_now * l1_weights_[j],
                   std::abs(extrapolated) - threshold_last * l1_weights_[j]) <= 0)
        continue;
      const Term& term = terms_[j];
      const double absolute_gradient = next.absolute_gradient(term, now.correlation[j]);
      const bool near =
          std::max(absolute_gradient - threshold_now * term.l1,
                   next.absolute_gradient(term, extrapolated) - threshold_last * term.l1) > 0;
      if (near && chosen[j] == 0 && term.norm > 0) {
        candidates.emplace_back((next.l1(term) - absolute_gradient) / term.norm, j);
        likely += absolute_gradient > tuning::kScreeningMargin * next.l1(term) ? 1 : 0;
      }
    }

    // The number that may enter grows with the support, and after repeated failures, to terminate.
    const Index least = std::max(schedule.min_entering, p / 32)
                        << std::clamp<Index>(failures - 3, 0, 6);
    Index entering = std::min<Index>(std::max(support_size, least), std::ssize(candidates));
    if (schedule.takes_spares) entering = std::min(entering, likely + likely / 4 + 8);
    std::ranges::nth_element(candidates, candidates.begin() + entering);
    for (Index i = 0; i < entering; ++i) chosen[candidates[i].second] = 1;
    const Index size = support_size + entering + complete_groups(chosen);
    Choice choice;
    for (Index i = entering; i < std::ssize(candidates) && choice.excluded_error < 1; ++i) {
      const Index j = candidates[i].second;
      if (chosen[j] != 0) continue;
      const double error =
          next.error(terms_[j], next.kkt_residual(terms_[j], 0, now.correlation[j]));
      choice.excluded_error = std::max(choice.excluded_error, std::min(error, 1.0));
    }
    choice.columns.resize(size + 1);
    for (Index j = 0, count = 0; j < p; count += chosen[j++]) choice.columns[count] = j;
    choice.columns.pop_back();
    return choice;
  }

  /// Writes a point's coefficients, over the working set.
  void scatter(const Point& point, Array& coef) const {
    coef.assign(subproblem_.columns.size(), 0);
    for (Index i = 0; i < std::ssize(point.columns); ++i) {
      if (const Index a = subproblem_.position[point.columns[i]]; a >= 0) coef[a] = point.values[i];
    }
  }

  /// Starts from an earlier attempt at this alpha, or else extrapolates linearly from the last two
  /// points, as far as the penalty is smooth.
  void extrapolate_start(Index k) {
    const bool again = k < tried_ || k == 0;
    Array& coef = subproblem_.coef;
    scatter(points_[again ? k : k - 1], coef);
    const double span = !again && k > 1 ? alphas_[k - 1] - alphas_[k - 2] : 0;
    if (span >= 0) return;
    const double ahead = std::min((alphas_[k] - alphas_[k - 1]) / span, 1.0);
    const KktCheck kkt = subproblem_.kkt;
    Array& earlier = scratch_;
    scatter(points_[k - 2], earlier);
    for (Index a = 0; a < std::ssize(coef); ++a) {
      const Term& term = subproblem_.terms[a];
      if (kkt.is_free(term, coef[a]))
        coef[a] = kkt.stop(term, coef[a], coef[a] + ahead * (coef[a] - earlier[a]));
    }
  }

  /// Gives the state at the solution.
  Array solve(Index k, double tol) {
    subproblem_.kkt = subproblem_.kkt.at(alphas_[k]);
    extrapolate_start(k);
    Point& point = points_[k];
    if (k > 0 && k <= continuation_)
      point.iterations += std::exchange(points_[k - 1].iterations, 0);
    point.accuracy = solver_.solve(tol, descent_.max_iter, point.iterations);
    store(subproblem_.columns, subproblem_.coef, point);
    return subproblem_.state;
  }

  void store(std::span<const Index> columns, const Array& coef, Point& point) const {
    point.columns.clear();
    point.values.clear();
    const auto size = coef.size() - std::ranges::count(coef, 0.0) + constants_.size();
    point.columns.reserve(size);
    point.values.reserve(size);
    const ExtendedVector& centre = problem_.statistics().centre;
    Extended intercept = centre[std::ssize(terms_) + target_];
    const auto add = [&](Index column, double value) {
      point.columns.push_back(column);
      point.values.push_back(value);
      intercept -= centre[column] * value;
    };
    for (Index a = 0; a < std::ssize(coef); ++a) {
      if (coef[a] != 0) add(columns[a], coef[a]);
    }
    for (const Index j : constants_) add(j, terms_[j].rest());
    point.intercept = intercept;
  }

  void store_all(Array coef, Point& point) const {
    for (const Index j : constants_) coef[j] = 0;  // `store` adds them
    std::vector<Index> all(coef.size());
    std::iota(all.begin(), all.end(), 0);
    store(all, coef, point);
  }

  /// With groups it is an upper bound.
  [[nodiscard]] double penalty_at(const Point& point, const KktCheck& kkt) const {
    double sum = 0;
    for (Index i = 0; i < std::ssize(point.columns); ++i)
      sum += kkt.penalty(terms_[point.columns[i]], point.values[i]);
    return sum;
  }

  /// The relative error of the objective, whose terms can cancel.
  [[nodiscard]] double objective_error(const Point& point, const KktCheck& kkt,
                                       std::span<const double> correlation = {}) const {
    if (point.columns.empty()) return 0;
    const Index p = std::ssize(terms_);
    const double tss = problem_.statistics().squares[p + target_];
    double terms = tss;
    for (Index i = 0; i < std::ssize(point.columns); ++i) {
      terms += std::pow(terms_[point.columns[i]].norm * point.values[i], 2);
    }
    const double penalty = penalty_at(point, kkt);
    if (const double bound = cancellation_error(terms, penalty); is_accepted(bound)) return bound;
    if (!correlation.empty() && groups_.empty()) {
      // This RSS has the same rounding error, so it can show that error to be small.
      double rss = tss;
      for (Index i = 0; i < std::ssize(point.columns); ++i)
        rss -= point.values[i] * (cross_[point.columns[i]] + correlation[point.columns[i]]);
      const double bound = cancellation_error(terms, penalty + std::max(rss, 0.0) / 2);
      if (is_accepted(2 * bound)) return bound;
    }
    const double rss = problem_.residual_squares(target_, point.coef(p));
    // Many columns can interpolate the rows, so a small RSS is then no sign of cancellation.
    const bool wide = p > std::max(problem_.statistics().rows, tuning::kFewColumns);
    if (wide && rss < 1e-3 * penalty) return 0;
    // The objective of an exact fit is zero, and has no digits to keep.
    return cancellation_error(terms, std::max(penalty + rss / 2, kEpsilon * tss));
  }

  /// The relative error of the coefficients. Only the penalty tells nearly dependent columns apart,
  /// so the KKT conditions prove nothing for those whose penalty is lost in rounding.
  double coefficient_error(const Point& point, const KktCheck& kkt, const Array& correlation) {
    Array& coef = scratch_;
    coef.clear();
    std::vector<Index> positions;
    bool all_checked = true;
    for (Index a = 0; a < std::ssize(subproblem_.columns); ++a) {
      const Index j = subproblem_.columns[a];
      const Term& term = terms_[j];
      const bool weak = kkt.l2(term) > 0 ? kkt.l2(term) < 1e-7 * term.squares
                                         : kkt.noise(term) > 1e-7 * kkt.l1(term);
      if (!weak) continue;
      if (coef.empty()) scatter(point, coef);
      const double margin = kkt.noise(term) + 0.001 * kkt.l1(term);
      if (kkt.subdifferential(term, coef[a]).surrounds(correlation[j], margin)) continue;
      positions.push_back(a);
      all_checked = all_checked && !well_conditioned_.empty() && well_conditioned_[j];
    }
    if (all_checked) return 0;  // a subset has no smaller eigenvalue
    const double error = conditioning_error(subproblem_, positions, pool_);
    well_conditioned_.assign(terms_.size(), false);
    for (const Index a : positions) well_conditioned_[subproblem_.columns[a]] = is_accepted(error);
    return error;
  }

  /// Estimates a point's error from rounding. In extended precision, removes it if it matters.
  void certify(Point& point, const KktCheck& kkt, const Array& correlation) {
    refined_gap_.reset();
    const double error = std::max(objective_error(point, kkt, correlation),
                                  coefficient_error(point, kkt, correlation));
    if (is_accepted(error) || problem_.precision() == Precision::standard) {
      rounding_error_ = std::max(rounding_error_, error);
      return;
    }
    Array coef = point.coef(std::ssize(terms_));
    point.accuracy =
        refine(problem_, target_, terms_, groups_, kkt, subproblem_, descent_.tol, coef, pool_);
    store_all(coef, point);
    const double kkt_error = point.accuracy > descent_.tol ? point.accuracy : 0;
    rounding_error_ =
        std::max({rounding_error_, kkt_error, kEpsilon * objective_error(point, kkt)});
    refined_gap_ = 2 * point.accuracy * penalty_at(point, kkt) / kkt.weight();
  }

  /// Accepts points up to the first that a column outside the working set would change.
  void check_kkt(std::vector<Array> correlations) {
    failed_ = {};
    for (Index k = done_; Array& correlation : correlations) {
      pool_correlations(groups_, subproblem_.kkt, terms_, correlation);
      if (k == done_) {
        Point& point = points_[k];
        const KktCheck kkt = subproblem_.kkt.at(alphas_[k]);
        const double strength = kkt.l1(kUnitTerm);
        for (Index j = 0; j < std::ssize(terms_); ++j) {
          if (std::abs(correlation[j]) <= strength * l1_weights_[j] || subproblem_.position[j] >= 0)
            continue;
          const Term& term = terms_[j];
          const double error = kkt.error(term, kkt.kkt_residual(term, 0, correlation[j]));
          point.accuracy = std::max(point.accuracy, error);
        }
        if (point.accuracy <= tolerance(k) || point.iterations >= descent_.max_iter) {
          if (done_++ >= continuation_) certify(point, kkt, correlation);
        } else {
          failed_ = {alphas_[k], correlation};
          ++point.iterations;  // so that even rounds which change nothing reach the limit
        }
      }
      if (latest_.alpha != alphas_[k]) earlier_ = std::move(latest_);
      latest_ = {alphas_[k++], std::move(correlation)};
    }
  }

  const CoordinateProblem& problem_;
  Index target_;
  ThreadPool& pool_;
  const Descent& descent_;
  std::vector<double> alphas_;
  std::vector<Term> terms_;
  std::vector<Group> groups_;
  /// Apart from the terms, so that scans over all columns read less.
  Array l1_weights_;
  /// The constant columns whose bounds exclude zero. They stay at rest, outside the working set.
  std::vector<Index> constants_;
  Subproblem subproblem_;
  InnerSolver solver_;
  /// The first `done_` points are final, and those up to `tried_` hold an attempt.
  std::vector<Point> points_;
  Index done_ = 0;
  Index tried_ = 0;
  /// The number of continuation points. Their iterations count towards the first requested point.
  Index continuation_ = 0;
  /// X'y
  Array cross_;
  Gradient earlier_;
  Gradient latest_;
  /// At the first point that the last round could not accept, if any.
  Gradient failed_;
  /// Set if the last point was refined, which leaves `latest_` out of date.
  std::optional<double> refined_gap_;
  double rounding_error_ = 0;
  /// The columns that `coefficient_error` last found to be far from dependent.
  std::vector<bool> well_conditioned_;
  Array scratch_;
};

}  // namespace

Array Point::coef(Index features) const {
  Array all(features);
  for (Index i = 0; i < std::ssize(columns); ++i) all[columns[i]] = values[i];
  return all;
}

Attempt<std::vector<Point>> descend_path(const CoordinateProblem& problem, Index target,
                                         const Options& options, std::span<const double> alphas,
                                         ThreadPool& pool, bool interleave) {
  const Index count = std::ssize(alphas);
  const Index stride = interleave ? std::min(problem.schedule().interleaved, count) : 1;
  std::vector<Point> points(count);
  std::vector<double> errors(stride);
  pool.run(stride, [&](Index first, int /*worker*/) {
    std::vector<double> own;
    for (Index k = first; k < count; k += stride) own.push_back(alphas[k]);
    PathSolver solver(problem, target, options, std::move(own), pool);
    errors[first] = solver.run(problem.statistics().features());
    for (Index k = first; k < count; k += stride)
      points[k] = std::move(solver.points()[k / stride]);
  });
  return {std::move(points), std::ranges::max(errors)};
}

Attempt<Solution> coordinate_descent(const CoordinateProblem& problem, Index target,
                                     const Options& options, Index max_columns, ThreadPool& pool) {
  PathSolver solver(problem, target, options, {options.penalty.alpha}, pool);
  const double error = solver.run(max_columns);
  return {std::isfinite(error) ? solver.solution() : Solution(), error};
}

}  // namespace gramfit::detail

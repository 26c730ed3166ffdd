#include "solvers/coordinate_descent.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "penalty/penalty.hpp"
#include "solvers/inner_solver.hpp"
#include "solvers/refinement.hpp"

namespace gramfit::detail {
namespace {

/// A column joins the working set once its correlation may reach this fraction of its penalty.
constexpr double kMargin = 0.9;
/// While columns that want to join are kept waiting, solve only to this fraction of their error.
constexpr double kRoughness = 0.3;
/// A lead-in is for alphas this far below the greatest that matters, and falls by a fixed factor.
constexpr double kLeastFall = 60;
constexpr double kContinuationFactor = 4;
constexpr double kContinuationTolerance = 0.01;

/// The correlation of every column, at a point for some alpha.
struct Reading {
  double alpha = 0;
  Array correlation;
};

/// Goes down a list of alphas. Each round chooses a working set, solves the next few alphas within
/// it, and then reads all columns to see which of those solutions stand.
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
        subproblem_(problem, target, {problem.statistics(), target, terms_, options.penalty}),
        solver_(subproblem_, pool),
        points_(alphas_.size()),
        latest_{alphas_.front(), problem.cross(target)} {}

  bool run(Index most_columns) {
    add_continuation();
    for (Index failures = 0; done_ < std::ssize(alphas_);) {
      Index end = std::min(done_ + (done_ < continuation_ ? 1 : problem_.schedule().window),
                           std::ssize(alphas_));
      Choice choice = choose(end, failures);
      if (std::ssize(choice.columns) > most_columns) return false;
      subproblem_.choose(std::move(choice.columns), terms_);
      const double tol = std::max(tolerance(done_), kRoughness * choice.waiting_error);
      if (tol > descent_.tol) end = done_ + 1;
      std::vector<Array> states;
      for (Index k = done_; k < end; ++k) states.push_back(solve(k, tol));
      tried_ = std::max(tried_, end);
      const Index before = done_;
      review(subproblem_.set->correlations(states));
      failures = done_ > before ? 0 : failures + 1;
    }
    return true;
  }

  std::span<Point> points() { return std::span(points_).subspan(continuation_); }

  /// At the last alpha.
  [[nodiscard]] Solution solution() const {
    const Point& point = points_.back();
    const Array coef = point.coef(std::ssize(terms_));
    const double rss = subproblem_.set->residual_squares(coef, subproblem_.state);
    Solution solution = problem_.statistics().solution(target_, ExtendedVector(coef), rss);
    solution.stop = point.accuracy <= descent_.tol ? Stop::converged : Stop::max_iter;
    solution.iterations = point.iterations;
    solution.accuracy = point.accuracy;
    solution.dual_gap =
        sharp_gap_.value_or(subproblem_.kkt.gap(terms_, coef, latest_.correlation, rss));
    return solution;
  }

 private:
  struct Choice {
    std::vector<Index> columns;
    /// The greatest error among the columns that there was no room for.
    double waiting_error = 0;
  };

  /// Where columns rival rows in number, a start from zero at a small alpha would put nearly all of
  /// them to use, and be slow to shed them. This adds rough steps that lead down to the first.
  void add_continuation() {
    if (2 * std::ssize(terms_) < problem_.statistics().rows) return;
    const KktCheck kkt = subproblem_.kkt.at(alphas_.front());
    double fall = 0;
    for (Index j = 0; j < std::ssize(terms_); ++j) {
      if (kkt.l1(terms_[j]) == 0 || terms_[j].length == 0) continue;
      fall = std::max(fall, kkt.absolute_gradient(latest_.correlation[j]) / kkt.l1(terms_[j]));
    }
    fall = std::min(fall, 1 / kEpsilon);
    while (fall > kLeastFall) {
      fall /= kContinuationFactor;
      alphas_.insert(alphas_.begin(), alphas_.front() * kContinuationFactor);
      ++continuation_;
    }
    points_.resize(alphas_.size());
    latest_.alpha = alphas_.front();
  }

  [[nodiscard]] double tolerance(Index k) const {
    return k < continuation_ ? std::max(descent_.tol, kContinuationTolerance) : descent_.tol;
  }

  /// The columns in use, and those likely to come into use at the alphas before `end`.
  [[nodiscard]] Choice choose(Index end, Index failures) const {
    const Index p = std::ssize(terms_);
    std::vector<char> chosen(p);
    for (Index k = std::max<Index>(done_ - 1, 0); k < tried_; ++k) {
      for (const Index j : points_[k].columns) chosen[j] = 1;
    }
    const Index in_use = std::ranges::count(chosen, 1);

    const KktCheck next = subproblem_.kkt.at(alphas_[done_]);
    const KktCheck last = subproblem_.kkt.at(alphas_[end - 1]);
    const Reading& now = failed_.correlation.empty() ? latest_ : failed_;
    const KktCheck then = subproblem_.kkt.at(now.alpha);
    const double span = earlier_.correlation.empty() ? 0 : latest_.alpha - earlier_.alpha;
    const double ahead = span < 0 ? (alphas_[end - 1] - latest_.alpha) / span : 0;
    const Array& earlier = span < 0 ? earlier_.correlation : latest_.correlation;
    const double bar_now = kMargin * then.l1(kUnitTerm);
    const double bar_last = kMargin * last.l1(kUnitTerm);
    std::vector<std::pair<double, Index>> candidates;
    for (Index j = 0; j < p; ++j) {
      const Term& term = terms_[j];
      const double absolute_gradient = next.absolute_gradient(now.correlation[j]);
      const double forecast =
          latest_.correlation[j] + ahead * (latest_.correlation[j] - earlier[j]);
      const bool near = std::max(absolute_gradient - bar_now * term.l1,
                                 next.absolute_gradient(forecast) - bar_last * term.l1) > 0;
      if (near && chosen[j] == 0 && term.length > 0) {
        candidates.emplace_back((next.l1(term) - absolute_gradient) / term.length, j);
      }
    }

    // Room grows with the support, and after repeated failures in any case, so that rounds end.
    const Index least = std::max(problem_.schedule().room, p / 32)
                        << std::clamp<Index>(failures - 3, 0, 6);
    const Index room = std::min(std::max(in_use, least), std::ssize(candidates));
    std::ranges::nth_element(candidates, candidates.begin() + room);
    Choice choice;
    for (Index i = 0; i < std::ssize(candidates); ++i) {
      const Index j = candidates[i].second;
      chosen[j] = i < room ? 1 : 0;
      if (i < room) continue;
      const double error =
          next.error(terms_[j], next.kkt_residual(terms_[j], 0, now.correlation[j]));
      choice.waiting_error = std::max(choice.waiting_error, std::min(error, 1.0));
    }
    choice.columns.resize(in_use + room + 1);
    for (Index j = 0, count = 0; j < p; count += chosen[j++]) choice.columns[count] = j;
    choice.columns.pop_back();
    return choice;
  }

  /// Starts from an earlier try at this alpha, or else from the line through the last two points.
  void guess(Index k) {
    Array& coef = subproblem_.coef;
    std::ranges::fill(coef, 0.0);
    const auto add = [&](const Point& point, double factor) {
      for (Index i = 0; i < std::ssize(point.columns); ++i) {
        const Index a = subproblem_.position[point.columns[i]];
        if (a < 0 || (factor < 0 && coef[a] == 0)) continue;
        const double sum = coef[a] + factor * point.values[i];
        coef[a] = factor > 0 || (sum < 0) == (coef[a] < 0) ? sum : 0;
      }
    };
    if (k < tried_ || k == 0) return add(points_[k], 1);
    const double span = k > 1 ? alphas_[k - 1] - alphas_[k - 2] : 0;
    const double ahead = span < 0 ? std::min((alphas_[k] - alphas_[k - 1]) / span, 1.0) : 0;
    add(points_[k - 1], 1 + ahead);
    if (ahead > 0) add(points_[k - 2], -ahead);
  }

  /// Gives the state at the solution.
  Array solve(Index k, double tol) {
    guess(k);
    subproblem_.kkt = subproblem_.kkt.at(alphas_[k]);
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
    const ExtendedVector& centre = problem_.statistics().centre;
    Extended intercept = centre[std::ssize(terms_) + target_];
    for (Index a = 0; a < std::ssize(coef); ++a) {
      if (coef[a] == 0) continue;
      point.columns.push_back(columns[a]);
      point.values.push_back(coef[a]);
      intercept -= centre[columns[a]] * coef[a];
    }
    point.intercept = intercept;
  }

  /// Finishes a point in double-double, if its terms cancel too far for double.
  void sharpen_if_blurred(Point& point, const KktCheck& kkt) {
    const Index p = std::ssize(terms_);
    const Statistics& statistics = problem_.statistics();
    double terms = statistics.squares[p + target_];
    double penalty = 0;
    for (Index i = 0; i < std::ssize(point.columns); ++i) {
      terms += std::pow(terms_[point.columns[i]].length * point.values[i], 2);
      penalty += kkt.penalty(terms_[point.columns[i]], point.values[i]);
    }
    sharp_gap_.reset();
    if (point.columns.empty() || !is_blurred(terms, penalty)) return;
    Array coef = point.coef(p);
    const double rss = problem_.residual_squares(target_, coef);
    const double objective = penalty + rss / 2;
    // Many columns can fit the rows exactly, and the objective is then small for no worse reason.
    const bool many = p > std::clamp<Index>(statistics.rows, 100, kMostSharpened);
    if (!is_blurred(terms, objective) || (many && rss < 1e-3 * penalty)) return;
    if (p > kMostSharpened || !fits_in_memory(8 * std::pow(p, 2))) {
      point.accuracy = std::max(point.accuracy, std::min(kEpsilon * terms / objective, 1.0));
      return;
    }
    point.accuracy =
        sharpen(problem_.finest_sums(), target_, terms_, kkt, descent_.tol, coef, pool_);
    std::vector<Index> all(p);
    std::iota(all.begin(), all.end(), 0);
    store(all, coef, point);
    sharp_gap_ = 2 * point.accuracy * penalty / problem_.statistics().weight;
  }

  /// Accepts points up to the first that a column outside the working set would change.
  void review(std::vector<Array> correlations) {
    failed_ = {};
    for (Index k = done_; Array& correlation : correlations) {
      if (k == done_) {
        Point& point = points_[k];
        const KktCheck kkt = subproblem_.kkt.at(alphas_[k]);
        for (Index j = 0; j < std::ssize(terms_); ++j) {
          const Term& term = terms_[j];
          if (std::abs(correlation[j]) <= kkt.l1(term) || subproblem_.position[j] >= 0) continue;
          const double error = kkt.error(term, kkt.kkt_residual(term, 0, correlation[j]));
          point.accuracy = std::max(point.accuracy, error);
        }
        if (point.accuracy <= tolerance(k) || point.iterations >= descent_.max_iter) {
          if (done_++ >= continuation_) sharpen_if_blurred(point, kkt);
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
  Descent descent_;
  std::vector<double> alphas_;
  std::vector<Term> terms_;
  Subproblem subproblem_;
  InnerSolver solver_;
  /// The first `done_` points are final, and those up to `tried_` hold a try.
  std::vector<Point> points_;
  Index done_ = 0;
  Index tried_ = 0;
  /// So many points only lead to the first that is wanted, which inherits their iterations.
  Index continuation_ = 0;
  Reading earlier_;
  Reading latest_;
  /// At the first point that the last round could not accept, if any.
  Reading failed_;
  /// Set if the last point was sharpened, which leaves `latest_` out of date.
  std::optional<double> sharp_gap_;
};

}  // namespace

Array Point::coef(Index features) const {
  Array all(features);
  for (Index i = 0; i < std::ssize(columns); ++i) all[columns[i]] = values[i];
  return all;
}

std::vector<Point> descend_path(const CoordinateProblem& problem, Index target,
                                const Options& options, std::span<const double> alphas,
                                ThreadPool& pool) {
  const Index count = std::ssize(alphas);
  const Index interleaved = std::min(problem.schedule().interleaved, count);
  std::vector<Point> points(count);
  pool.run(interleaved, [&](Index first, int /*worker*/) {
    std::vector<double> own;
    for (Index k = first; k < count; k += interleaved) own.push_back(alphas[k]);
    PathSolver walk(problem, target, options, std::move(own), pool);
    walk.run(problem.statistics().features());
    for (Index k = first; k < count; k += interleaved)
      points[k] = std::move(walk.points()[k / interleaved]);
  });
  return points;
}

std::optional<Solution> coordinate_descent(const CoordinateProblem& problem, Index target,
                                           const Options& options, Index most_columns,
                                           ThreadPool& pool) {
  PathSolver walk(problem, target, options, {options.penalty.alpha}, pool);
  if (!walk.run(most_columns)) return std::nullopt;
  return walk.solution();
}

}  // namespace gramfit::detail

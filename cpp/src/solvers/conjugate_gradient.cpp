#include "solvers/conjugate_gradient.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include "data/products.hpp"
#include "data/rounding.hpp"
#include "problem/relations.hpp"
#include "solvers/progress.hpp"

namespace gramfit::detail {
namespace {

/// With more columns than rows, preconditioning by the penalty alone keeps the iterates in the row
/// space of X, away from the directions of low curvature. Only the columns of the highest curvature
/// keep their Jacobi scales.
void restrict_to_row_space(std::span<const Term> terms, const KktCheck& kkt, Index rows,
                           Array& scales) {
  if (std::ssize(terms) <= rows || kkt.l2(kUnitTerm) == 0) return;
  std::vector<double> fractions;
  fractions.reserve(terms.size());
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (scales[j] > 0) fractions.push_back(scales[j] * kkt.l2(terms[j]));
  }
  if (std::ssize(fractions) <= rows) return;
  std::ranges::nth_element(fractions, fractions.begin() + rows);
  const double limit = fractions[rows] / 4;
  for (Index j = 0; j < std::ssize(terms) && limit > 0; ++j) {
    if (kkt.l2(terms[j]) > 0) scales[j] = std::min(scales[j], limit / kkt.l2(terms[j]));
  }
}

/// The matrix X'X + diag(ridge), with a preconditioner. That is Jacobi's, until it has taken many
/// steps, as on indicators that form a long chain. Then a sparse factor takes over, if there is
/// one.
class RidgeSystem {
 public:
  RidgeSystem(const Problem& problem, std::span<const Term> terms, const KktCheck& kkt,
              std::span<const Index> collinear)
      : problem(problem),
        terms(terms),
        collinear(collinear.begin(), collinear.end()),
        ridge(terms.size()),
        curvatures(terms.size()),
        scales(kkt.step_scales(terms, collinear)),
        kkt_(kkt) {
    for (Index j = 0; j < std::ssize(terms); ++j) {
      ridge[j] = kkt.l2(terms[j]);
      curvatures[j] = kkt.curvature(terms[j]);
    }
    restrict_to_row_space(terms, kkt, problem.statistics().rows, scales);
  }

  void look_for_factor(Index steps) {
    if (inverse_ || !problem.has_inverse(steps)) return;
    for (Index j = 0; j < std::ssize(terms); ++j)
      damping_.push_back(scales[j] > 0 ? kDamping * curvatures[j] : 1);
    // Damping the collinear columns as the norm weighs them keeps the solution of least norm.
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    for (const Index j : collinear) {
      least = std::min(least, damping_[j] / kkt_.norm_weight(terms[j]));
      most = std::max(most, damping_[j] / kkt_.norm_weight(terms[j]));
    }
    for (const Index j : collinear)
      damping_[j] = std::max(least, 1e-6 * most) * kkt_.norm_weight(terms[j]);
    Array diagonal = ridge;
    add_scaled(diagonal, 1, damping_);
    inverse_ = problem.inverse(diagonal);
  }

  [[nodiscard]] bool is_factored() const { return static_cast<bool>(inverse_); }

  void apply_factor(const Array& residuals, Array& out) const {
    // With damping D, inverse(H + D) magnifies rounding along null vectors. inverse(H + D) D finds
    // that part of its result, which is then taken away.
    for (Index j = 0; j < std::ssize(out); ++j) out[j] = scales[j] > 0 ? residuals[j] : 0;
    inverse_(out);
    Array null_part(out.size());
    std::ranges::transform(damping_, out, null_part.begin(), std::multiplies{});
    inverse_(null_part);
    add_scaled(out, -1, null_part);
  }

  const Problem& problem;
  std::span<const Term> terms;
  std::vector<Index> collinear;
  Array ridge;
  Array curvatures;
  Array scales;

 private:
  static constexpr double kDamping = 1e-8;

  KktCheck kkt_;
  Array damping_;
  Problem::Inverse inverse_;
};

/// The solve for one right-hand side, a step at a time, so that several can share their products.
class Iteration {
 public:
  /// Gives the accuracy at which to stop.
  using Tolerance = std::function<double(const Progress&)>;

  /// Starts from zero, where `start.correlation` is the right-hand side.
  Iteration(RidgeSystem& system, Progress start, Index max_iter, Tolerance tolerance,
            ThreadPool& pool)
      : system(system),
        progress(std::move(start)),
        direction{Array(system.terms.size()), Array(system.terms.size())},
        max_iter_(max_iter),
        tolerance_(std::move(tolerance)),
        pool_(pool),
        scaled_(system.terms.size()) {
    move(0);
  }

  /// Chooses the next direction, or returns false if none is needed. It may be called again if the
  /// tolerance changes.
  bool turn() {
    if (stuck_) return false;
    if (system.is_factored() && !std::exchange(factored_, true)) {
      previous_rho_ = 0;
      rho_to_measure_ = std::numeric_limits<double>::infinity();
      move(0);
    }
    if (!(rho_ > rho_to_measure_) || progress.iterations % kStepsBetweenMeasures == 0 ||
        progress.iterations >= max_iter_) {
      if (std::exchange(measured_at_, progress.iterations) != progress.iterations)
        progress.update_accuracy(system.terms);
      const double tol = tolerance_(progress);
      if (progress.accuracy <= tol || progress.iterations >= max_iter_) return false;
      if (progress.accuracy < (best_ ? best_->accuracy : 1e-8)) best_ = progress;
      rho_to_measure_ = rho_ * std::max(std::pow(2 * tol / progress.accuracy, 2), 1e-6);
    }
    if (enough && enough()) return false;
    const double beta = previous_rho_ > 0 ? rho_ / previous_rho_ : 0;
    previous_rho_ = rho_;
    each_block([&](Index first, Index size) {
      kernels().add_scaled(&scaled_[first], beta, &direction.vector[first], size);
      return Double2{};
    });
    direction.vector.swap(scaled_);
    return true;
  }

  /// Minimises along the direction, whose image must have been set.
  void step() {
    const Double2 sums = each_block([&](Index first, Index size) {
      const double* along = &direction.vector[first];
      Block squares;
      for (Index k = 0; k < size; ++k) squares[k] = along[k] * along[k];
      const auto dot = kernels().dot;
      return Double2{dot(squares.data(), &system.ridge[first], size) -
                         dot(along, &direction.image[first], size),
                     dot(squares.data(), &system.curvatures[first], size)};
    });
    const double curvature = sums[0];
    const double diagonal = sums[1];
    stuck_ = !(curvature > kLeastCurvature * diagonal);
    if (stuck_) {
      progress.update_accuracy(system.terms);
      if (best_ && !(progress.accuracy < best_->accuracy)) progress = *best_;
      return;
    }
    progress.kkt.observe_curvature(curvature / diagonal);
    move(rho_ / curvature);
    ++progress.iterations;
  }

  RidgeSystem& system;
  Progress progress;
  Direction direction;
  /// If set, ends the solve early.
  std::function<bool()> enough;

 private:
  using Block = std::array<double, kVectorBlock>;

  /// Once the residual is only rounding, steps would run away along any null vector.
  static constexpr double kLeastCurvature = 1e-13;
  static constexpr Index kStepsBetweenMeasures = 16;

  template <class Body>
  Double2 each_block(const Body& body) {
    return sum_over_blocks(std::ssize(scaled_), pool_,
                           [&](Range block) { return body(block.begin, block.size()); });
  }

  /// Goes so far along the direction, and preconditions the new residuals.
  void move(double distance) {
    rho_ = each_block([&](Index first, Index size) {
      double* coef = &progress.coef[first];
      double* correlation = &progress.correlation[first];
      kernels().add_scaled(coef, distance, &direction.vector[first], size);
      kernels().add_scaled(correlation, distance, &direction.image[first], size);
      const double* ridge = &system.ridge[first];
      const double* scales = &system.scales[first];
      double* scaled = &scaled_[first];
      Block block;
      double* residuals = factored_ ? &direction.image[first] : block.data();  // which is spent
      for (Index k = 0; k < size; ++k) residuals[k] = correlation[k] - ridge[k] * coef[k];
      for (Index k = 0; k < size; ++k) scaled[k] = scales[k] * residuals[k];
      return Double2{kernels().dot(residuals, scaled, size), 0};
    })[0];
    if (!factored_) return;
    system.apply_factor(direction.image, scaled_);
    rho_ = dot(direction.image, scaled_);
  }

  Index max_iter_;
  Tolerance tolerance_;
  ThreadPool& pool_;
  Array scaled_;
  /// r' inverse(M) r. The error falls about as its root, which says when to measure again.
  double rho_ = 0;
  double previous_rho_ = 0;
  double rho_to_measure_ = std::numeric_limits<double>::infinity();
  Index measured_at_ = -1;
  bool factored_ = false;
  bool stuck_ = false;
  std::optional<Progress> best_;
};

/// Runs `leader` to its end, while `follower`, which may be null, takes the same number of steps.
/// Only if it is `alone`, with no other thread on its system, may it take a factor.
void iterate(Iteration& leader, Iteration* follower, bool alone, ThreadPool& pool) {
  constexpr Index kPatience = 100;
  if (alone) leader.system.look_for_factor(0);
  while (leader.turn()) {
    pool.poll();
    if (follower != nullptr && !follower->turn()) follower = nullptr;
    const std::array both{&leader.direction, follower != nullptr ? &follower->direction : nullptr};
    leader.system.problem.multiply(std::span(both).first(follower != nullptr ? 2 : 1));
    leader.step();
    if (follower != nullptr) follower->step();
    if (alone && leader.progress.iterations % kPatience == 0)
      leader.system.look_for_factor(leader.progress.iterations);
  }
}

/// The most that |X vector| could be if its columns were collinear: from their rounding, and from
/// what iterating has left outside the null space.
double slack_if_null(const RidgeSystem& system, Direction& null, const KktCheck& kkt) {
  const Statistics& statistics = system.problem.statistics();
  null.image.resize(null.vector.size());
  system.problem.multiply(std::array{&null});
  double rounding = 0;
  double squares = 0;
  for (Index j = 0; j < statistics.features(); ++j) {
    const double norm = system.terms[j].norm;
    if (norm == 0) continue;
    const double offset = statistics.centre.high[j] * std::sqrt(statistics.weight);
    rounding +=
        std::abs(null.vector[j]) *
        (2 * kLastDigit * norm + rounding_error(statistics.epsilon[j]) * std::hypot(norm, offset));
    squares += std::pow(null.image[j] - system.ridge[j] * null.vector[j], 2) / system.curvatures[j];
  }
  return rounding + 10 * std::sqrt(squares / kkt.min_curvature());
}

}  // namespace

/// The solves of the targets, for one set of collinear columns.
struct ConjugateGradients::Solves {
  Solves(const ConjugateGradients& owner, std::span<const Index> collinear)
      : owner(owner), system(owner.problem_, owner.terms_, owner.kkt_, collinear) {}

  std::unique_ptr<Iteration> start(Index target) {
    const Statistics& statistics = owner.problem_.statistics();
    Array cross = owner.problem_.cross(target);
    const double total = statistics.squares[statistics.features() + target];
    Progress zero(owner.kkt_, cross);
    zero.kkt.add_to_target_norm(std::sqrt(total));
    // Errors are relative to the largest term. If that dwarfs the residuals, tighten the tolerance.
    auto tolerance = [this, cross = std::move(cross), total](const Progress& now) {
      const double rss = total - dot(now.coef, cross);
      const double fraction = std::sqrt(std::max(rss, 0.0)) / now.kkt.largest_term();
      return descent.tol * (fraction < 1 ? std::max(fraction, 1e-6) : 1);
    };
    return std::make_unique<Iteration>(system, std::move(zero), descent.max_iter,
                                       std::move(tolerance), owner.pool_);
  }

  /// Solves one target, or two together.
  void finish(Range targets, bool alone, std::vector<Solution>& solutions) {
    std::array<std::unique_ptr<Iteration>, 3> runs;
    for (Index t = targets.begin; t < targets.end; ++t)
      runs[t - targets.begin] = t == 0 && first ? std::move(first) : start(t);
    for (Index k = 0; k < targets.size(); ++k) {
      iterate(*runs[k], runs[k + 1].get(), alone, owner.pool_);
      const Index t = targets.begin + k;
      solutions[t] = runs[k]->progress.solution(owner.problem_, t, owner.terms_, descent);
    }
  }

  const ConjugateGradients& owner;
  RidgeSystem system;
  Descent descent = owner.options_.descent;
  /// The first target's, if it has a head start.
  std::unique_ptr<Iteration> first;
};

ConjugateGradients::ConjugateGradients(const Problem& problem, const Options& options,
                                       ThreadPool& pool)
    : problem_(problem),
      options_(options),
      pool_(pool),
      terms_(terms_of(problem.statistics(), options.penalty)),
      kkt_(problem.statistics(), Problem::kNoTarget, terms_, options.penalty) {}

ConjugateGradients::~ConjugateGradients() = default;

std::vector<Solution> ConjugateGradients::solve(std::span<const Index> collinear, double tol,
                                                bool may_give_up) {
  if (!solves_ || !std::ranges::equal(solves_->system.collinear, collinear))
    solves_ = std::make_unique<Solves>(*this, collinear);
  solves_->descent.tol = tol;
  const Index targets = problem_.statistics().targets();
  const Index width = problem_.directions_at_once();
  const Index batches = ceil_div(targets, width);
  std::vector<Solution> solutions(targets);
  solves_->finish(piece(0, width, targets), true, solutions);
  if (may_give_up && solutions.front().iterations >= options_.descent.max_iter && batches > 1)
    return {};
  // Many targets go one batch to a thread, which spares passing vectors between cores.
  constexpr Index kManyBatches = 8;
  if (width > 1 && batches >= kManyBatches && !solves_->system.is_factored() &&
      solutions.front().iterations > 0) {
    pool_.run(batches - 1, [&](Index batch, int /*worker*/) {
      solves_->finish(piece(batch + 1, width, targets), false, solutions);
    });
    return solutions;
  }
  for (Index batch = 1; batch < batches; ++batch)
    solves_->finish(piece(batch, width, targets), true, solutions);
  return solutions;
}

LinearDependence ConjugateGradients::find_dependence(std::vector<Index> weak, bool will_solve) {
  const Statistics& statistics = problem_.statistics();
  const bool least_squares = is_least_squares(options_.penalty);
  LinearDependence found{Solution::kUnknownRank, std::move(weak)};
  const Index suspects = std::ssize(found.collinear);
  const Index limit = statistics.rows - (options_.fit_intercept ? 1 : 0);
  const bool wide = suspects > limit;
  std::optional<LinearDependence> known = least_squares ? problem_.dependence() : std::nullopt;
  if (will_solve && problem_.directions_at_once() > 1)
    solves_ = std::make_unique<Solves>(*this, wide ? found.collinear : std::vector<Index>());

  // Try to recover random coefficients from their own predictions. The error lies in the null
  // space, and is non-zero in exactly the columns that take part in a dependence.
  std::vector<Term> terms = terms_;
  for (Term& term : terms) term.bounds = {};
  for (const Index j : found.collinear) terms[j].l2 = 0;
  const KktCheck kkt(statistics, Problem::kNoTarget, terms, options_.penalty);
  RidgeSystem system(problem_, terms, kkt, {});
  Direction planted{random_coefficients(statistics), Array(terms.size())};
  for (Index j = 0; j < std::ssize(terms); ++j)
    planted.vector[j] *= terms[j].norm > 0 ? terms[j].norm / std::sqrt(system.curvatures[j]) : 0;
  problem_.multiply(std::array{&planted});
  for (Index j = 0; j < std::ssize(terms); ++j)
    planted.image[j] -= system.ridge[j] * planted.vector[j];
  // Nearly dependent columns leave only a tiny residual, so iterate almost to rounding error.
  const bool rough = wide && options_.solver == Solver::automatic;
  Iteration probe(
      system, {kkt, std::move(planted.image)}, (known ? Descent() : options_.descent).max_iter,
      [rough](const Progress& /*now*/) { return rough ? 1e-6 : 1e-13; }, pool_);
  const Progress& progress = probe.progress;
  constexpr double kRecoveryTolerance = 1e-4;
  const auto error = [&](Index j) {
    return std::abs(progress.coef[j] + planted.vector[j]) * terms[j].norm;
  };
  const auto recovered = [&](Index j) { return error(j) < kRecoveryTolerance; };
  probe.enough = [&] { return std::ranges::all_of(found.collinear, recovered); };
  iterate(probe, solves_ ? (solves_->first = solves_->start(0)).get() : nullptr, true, pool_);

  if (!rough) found.tolerance_factor = std::min(100 * progress.kkt.min_curvature(), 1.0);
  found.unfinished = progress.iterations >= options_.descent.max_iter && !known;
  if (probe.enough()) {
    found = {suspects, {}, {}, 0, found.tolerance_factor};
  } else if (!rough && progress.accuracy > kRecoveryTolerance / 1000) {
    found.inconclusive = true;
    if (!wide) found.collinear.clear();
  } else {
    // A collinear column's error is random, and among thousands one is small by chance.
    const double tolerance = std::clamp(1e3 * progress.accuracy, 1e-9, kRecoveryTolerance);
    if (!wide) std::erase_if(found.collinear, [&](Index j) { return error(j) < tolerance; });
    add_scaled(planted.vector, 1, progress.coef);
    found.slack = std::sqrt(problem_.residual_squares(Problem::kNoTarget, planted.vector));
    if (!rough) {
      // By default, least squares leaves columns that agree to nine digits to its refinement.
      const bool refined = least_squares && options_.solver == Solver::automatic;
      found.inconclusive =
          found.slack > (refined ? 3e-9 : slack_if_null(system, planted, progress.kkt));
    }
    found.combinations = {std::move(planted.vector)};
  }
  if (known) {
    known->tolerance_factor = found.tolerance_factor;
    known->inconclusive = found.inconclusive;
    return *std::move(known);
  }
  if (least_squares && !found.combinations.empty()) {
    const auto some = std::span(found.collinear)
                          .first(std::min<Index>(std::ssize(found.collinear), 2 * limit + 8));
    const std::optional<Index> rank = limit > 0 ? problem_.rank_of(some) : 0;
    if (rank && (rank == limit || some.size() == found.collinear.size()))
      found.rank = suspects - std::ssize(found.collinear) + *rank;
  }
  return found;
}

}  // namespace gramfit::detail

// The squared error of centred, weighted data, in the few operations that iterative solvers need.
// Each solver is written once against these, for moments, columns and streams of chunks alike.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "moments/statistics.hpp"

namespace gramfit::detail {

struct Subproblem;

struct LinearDependence {
  /// Or `Solution::kUnknownRank`.
  Index rank;
  /// Every column that takes part in a dependence, in order.
  std::vector<Index> collinear;
  /// Null vectors: combinations of those columns whose weighted norm is at most `slack`. There may
  /// be just one, a random vector of the null space.
  std::vector<Array> combinations = {};
  double slack = 0;
  /// Below 1 if columns are so nearly dependent that descent must tighten its tolerance by this
  /// factor, or it would stop before resolving them.
  double tolerance_factor = 1;
  /// Set if iterating could not tell whether columns are dependent, or only nearly so.
  bool inconclusive = false;
  /// Set if that search ran out of iterations.
  bool unfinished = false;
};

/// A vector of coefficients, and room for its product with -X'X.
struct Direction {
  Array vector;
  Array image;
  /// For the problem to reuse from one product to the next.
  std::vector<Array> scratch = {};
};

class Problem {
 public:
  /// A target of zeros, which makes `correlation` the product with -X'X.
  static constexpr Index kNoTarget = -1;

  Problem() = default;
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;
  virtual ~Problem() = default;

  [[nodiscard]] virtual const Statistics& statistics() const = 0;
  /// X'(y - X coef): the negative gradient of half the squared error.
  [[nodiscard]] virtual Array correlation(Index target, const Array& coef) const = 0;
  /// Sets the images of at most `directions_at_once()`. This is for iterating, so the first call
  /// may prepare for many more.
  virtual void multiply(std::span<Direction* const> directions) const {
    for (Direction* each : directions) each->image = correlation(kNoTarget, each->vector);
  }
  /// How many directions `multiply` takes for little more than the cost of one. If several, then
  /// after its first call any threads may use it at once, and `cross` and `solution` too.
  [[nodiscard]] virtual Index directions_at_once() const { return 1; }
  /// X'y
  [[nodiscard]] virtual Array cross(Index target) const {
    return correlation(target, Array(statistics().features()));
  }
  [[nodiscard]] virtual double residual_squares(Index target, const Array& coef) const = 0;
  /// Set where the problem can tell without iterating.
  [[nodiscard]] virtual std::optional<LinearDependence> dependence() const { return std::nullopt; }
  /// The rank of some columns, if it can be found quickly.
  [[nodiscard]] virtual std::optional<Index> rank_of(std::span<const Index> /*columns*/) const {
    return std::nullopt;
  }

  /// Whether the data is sparse and has a sparse factor. Looking for one costs many passes, so it
  /// is done only once iterating has taken enough `steps`, now or earlier.
  [[nodiscard]] virtual bool has_inverse(Index /*steps*/) const { return false; }
  /// If so: what multiplies a vector by the inverse of X'X + diag(ridge), until the next call.
  using Inverse = std::function<void(Array&)>;
  [[nodiscard]] virtual Inverse inverse(const Array& /*ridge*/) const { return {}; }

  [[nodiscard]] Solution solution(Index target, const Array& coef) const {
    return statistics().solution(target, ExtendedVector(coef), residual_squares(target, coef));
  }
};

/// A subset of the columns, stored for coordinate updates, and indexed by position in the set. A
/// "state", such as the residuals, is a vector that is affine in the coefficients.
class WorkingSet {
 public:
  using Positions = std::span<const Index>;

  WorkingSet() = default;
  WorkingSet(const WorkingSet&) = delete;
  WorkingSet& operator=(const WorkingSet&) = delete;
  virtual ~WorkingSet() = default;

  /// Replaces the columns. They come sorted, and may be put in another order.
  virtual void choose(std::vector<Index>& columns) = 0;

  /// The state where every coefficient is zero.
  [[nodiscard]] virtual const Array& origin() const = 0;
  /// Updates a state for a change in one coefficient.
  virtual void move(Index position, double change, Array& state) const = 0;
  [[nodiscard]] virtual double correlation(Index position, const Array& state) const = 0;
  /// Calls `subproblem.sweep` with the set's own type, so that those two are inlined there.
  virtual double sweep(Subproblem& subproblem, Positions active) const = 0;
  /// (X direction)' r, for the residuals r of a state. `image` is the change in a state from a move
  /// along the direction.
  [[nodiscard]] virtual double along(Positions positions, const Array& direction,
                                     const Array& image, const Array& state) const = 0;
  /// Writes the lower triangle of the Gram matrix of `positions`, from row `first` on.
  virtual void products(Positions positions, Index first, const MutableVectors& out) const = 0;

  /// Unless this is zero, the set holds its columns as dense vectors of this length, and a state
  /// starts with the residuals.
  [[nodiscard]] virtual Index dense_length() const { return 0; }
  [[nodiscard]] virtual const double* dense_column(Index /*position*/) const { return nullptr; }

  /// For each state, the correlation of every column of the data, chosen or not.
  [[nodiscard]] virtual std::vector<Array> correlations(std::span<const Array> states) const = 0;
  /// `coef` runs over every column of the data.
  [[nodiscard]] virtual double residual_squares(const Array& coef, const Array& state) const = 0;

  /// Estimated times in nanoseconds, by which solvers choose their method.
  struct Costs {
    /// A `correlation` and a `move`.
    double update;
    /// One cell of `products`.
    double product;
    /// The time for an active-set solve that is negligible beside reading the data.
    double allowance;
  };
  [[nodiscard]] virtual Costs costs() const = 0;
};

class CoordinateProblem : public Problem {
 public:
  [[nodiscard]] virtual std::unique_ptr<WorkingSet> working_set(Index target) const = 0;

  /// Only in extended precision do the next two give more digits than double has.
  [[nodiscard]] virtual Precision precision() const = 0;
  /// X'(y - X coef)
  [[nodiscard]] virtual ExtendedVector extended_correlation(Index target,
                                                            const ExtendedVector& coef) const = 0;
  /// X'X for some columns.
  [[nodiscard]] virtual Symmetric extended_products(std::span<const Index> columns) const = 0;

  /// How to schedule the alphas of a path.
  struct Schedule {
    /// How many alphas share one KKT check of all columns.
    Index window;
    /// How many solvers, side by side, take the alphas in turn.
    Index interleaved;
    /// At least this many columns may join the working set in a round.
    Index min_entering = 32;
    /// Whether a round costs so much that a few unlikely columns should join, in case.
    bool takes_spares = false;
  };
  [[nodiscard]] virtual Schedule schedule() const = 0;
};

}  // namespace gramfit::detail

// The elastic net by a semismooth Newton method on its dual, whose unknowns are the residuals.
#pragma once

#include <vector>

#include "linalg/cholesky.hpp"
#include "problem/subproblem.hpp"

namespace gramfit::detail {

/// With a ridge on every column, each coefficient is a piecewise linear function b(x'r) of the
/// residuals, which solve r = y - X b(X'r). The Jacobian, I + sum(x x' / l2) over the support, has
/// the order of the rows however large the support is, and any number of columns may come and go
/// in one step.
class DualNewton {
 public:
  DualNewton(Subproblem& subproblem, ThreadPool& pool) : subproblem_(subproblem), pool_(pool) {}

  /// The estimated time of `solve` in nanoseconds. It is infinite where the method does not apply.
  [[nodiscard]] double cost() const;
  /// Goes to the minimum over the working set, and leaves the state out of date. If it returns
  /// false, nothing has changed.
  bool solve();

 private:
  /// A column that joins the support, with a sign of 1, or leaves it, with -1.
  struct Change {
    Index position;
    double sign;
  };
  /// A Sherman-Morrison term: the Jacobian's inverse is less by `factor * vector * vector'`.
  struct Correction {
    Array vector;
    double factor;
  };

  [[nodiscard]] double coefficient(Index position, double correlation) const;
  /// What turns the sum of outer products into that of a support.
  [[nodiscard]] std::vector<Change> changes_to(const Array& coef) const;
  void add_outer_products(std::span<const Change> changes);
  bool factor(const Array& coef);
  bool correct(Change change);
  /// Multiplies by the Jacobian's inverse.
  [[nodiscard]] Array newton_step(const double* vector) const;
  /// The fraction of a step, at most 1, that minimises the dual. `slopes` is X' step.
  [[nodiscard]] double line_search(const Array& step, const Array& mismatch, const Array& coef,
                                   const Array& correlation, const Array& slopes) const;

  Subproblem& subproblem_;
  ThreadPool& pool_;
  /// The sum of x x' / weight over the `members_`, which are columns of the data.
  Cholesky outer_{0};
  std::vector<Index> members_;
  /// The trace of all that was ever added to it, to which its rounding errors are proportional.
  double added_ = 0;
  Cholesky factor_{0};
  std::vector<Correction> corrections_;
};

}  // namespace gramfit::detail

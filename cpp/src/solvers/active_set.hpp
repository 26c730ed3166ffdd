// An active-set method: within the penalty's smooth pieces, the minimum is a linear solve.
#pragma once

#include <functional>
#include <vector>

#include "linalg/cholesky.hpp"
#include "problem/subproblem.hpp"

namespace gramfit::detail {

/// Extends a factor of the first of these columns' Hessian to all of them. `ridge(i)` is what to
/// add to the diagonal for `positions[i]`. Gives up as `Cholesky::factor` does.
bool extend_factor(Cholesky& factor, const Subproblem& subproblem, WorkingSet::Positions positions,
                   ThreadPool& pool, const std::function<double(Index)>& ridge);

/// Keeps a Cholesky factor of the support from one solve to the next, and updates it as columns
/// come and go.
class ActiveSetSolver {
 public:
  ActiveSetSolver(Subproblem& subproblem, ThreadPool& pool)
      : subproblem_(subproblem), pool_(pool) {}

  /// The estimated time of `solve` in nanoseconds, for the current support.
  [[nodiscard]] double cost() const;
  /// Goes to the minimum over the support, dropping each coefficient that reaches a kink on the
  /// way. With groups, that is one step of Newton's method. Leaves the state out of date.
  void solve();

 private:
  struct Costs {
    double update;
    double rebuild;
  };
  [[nodiscard]] Costs costs() const;
  [[nodiscard]] bool is_free(Index position) const;
  [[nodiscard]] bool in_support(Index column) const;
  [[nodiscard]] double ridge(Index position) const;
  /// The members' positions in the working set, then those of the rest of the support.
  [[nodiscard]] std::vector<Index> positions() const;
  bool update();
  bool rebuild();
  void add_group_hessians(std::span<const Index> positions);
  void drop(Index member);
  /// Minimises the quadratic model that the factor holds.
  void minimise_model();
  /// Goes back towards the start, until the objective is no higher than there.
  void backtrack(const Array& start);

  Subproblem& subproblem_;
  ThreadPool& pool_;
  /// The factor's columns, and the strength of the quadratic penalty that it holds.
  std::vector<Index> members_;
  double strength_ = 0;
  /// Whether it holds groups' Hessians, which are out of date after any step.
  bool curved_ = false;
  Cholesky factor_{0};
  /// Added to the diagonal, as a fraction of it. For dependent columns, the step is then long in
  /// the null direction, and stops where one of their coefficients reaches zero.
  double damping_ = 1e-12;
};

}  // namespace gramfit::detail

// Block coordinate descent, for the groups of a working set.
#pragma once

#include <span>
#include <vector>

#include "problem/subproblem.hpp"

namespace gramfit::detail {

/// Each update is a proximal step, whose cost grows only as the group's size does.
class BlockDescent {
 public:
  explicit BlockDescent(Subproblem& subproblem) : subproblem_(subproblem) {}

  /// A group's greatest KKT error. The state must be up to date.
  double error(const Group& group);
  /// Updates each group in turn. Returns the largest KKT error.
  double sweep(std::span<const Group* const> groups);

 private:
  /// The largest eigenvalue of the correlation matrix of a group's columns.
  double inflation(const Group& group);

  Subproblem& subproblem_;
  /// By the column of a group's first member; zero until it is needed.
  std::vector<double> inflations_;
  /// These run over the working set.
  Array correlation_;
  Array scratch_;
};

}  // namespace gramfit::detail

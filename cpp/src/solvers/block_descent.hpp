// Block coordinate descent, for the groups of a working set.
#pragma once

#include <array>
#include <random>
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
  double sweep(std::span<const Group*> groups);
  /// Call when the objective changes, since earlier errors then say nothing of progress.
  void restart() { sweeps_ = 0; }
  /// Whether each sweep takes a new order. A fixed one is usually faster, but far slower if all the
  /// columns share a factor. So the sweeps take whichever has lately done better.
  [[nodiscard]] bool shuffles() const { return progress_[1] < progress_[0]; }

 private:
  /// Shuffling is first tried once a run of so many sweeps leaves this much of the error.
  static constexpr Index kRun = 6;
  static constexpr double kSlowRun = 0.1;

  /// The largest eigenvalue of the correlation matrix of a group's columns.
  double inflation(const Group& group);
  void record_progress(double error);

  Subproblem& subproblem_;
  /// By the column of a group's first member; zero until it is needed.
  std::vector<double> inflations_;
  /// The fraction of the error that a run of sweeps left, in a fixed order and in shuffled ones.
  std::array<double, 2> progress_{0, kSlowRun};
  Index sweeps_ = 0;
  double error_before_run_ = 0;
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same in every run
  /// These run over the working set.
  Array correlation_;
  Array scratch_;
};

}  // namespace gramfit::detail

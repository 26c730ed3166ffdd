// A working set that holds its Gram matrix, so that no step reads the rows: glmnet's covariance
// updates.
#pragma once

#include <vector>

#include "problem/subproblem.hpp"

namespace gramfit::detail {

/// The state holds the correlations X'r. For each position, a subclass sets its index in the state,
/// and its row of the Gram matrix, a multiple of which `move` subtracts from the state.
class GramSet : public WorkingSet {
 public:
  [[nodiscard]] const Array& origin() const override { return origin_; }

  void move(Index position, double change, Array& state) const final {
    kernels_.add_scaled(state.data(), -change, rows_[position], std::ssize(state));
  }

  [[nodiscard]] double correlation(Index position, const Array& state) const final {
    return state[cells_[position]];
  }

  double sweep(Subproblem& subproblem, Positions active) const override {
    return subproblem.sweep(*this, active);
  }

  [[nodiscard]] double along(Positions positions, const Array& direction, const Array& /*image*/,
                             const Array& state) const override {
    double sum = 0;
    for (Index i = 0; i < std::ssize(positions); ++i) {
      sum += direction[i] * state[cells_[positions[i]]];
    }
    return sum;
  }

  void products(Positions positions, Index first, const MutableVectors& out) const override {
    for (Index i = first; i < std::ssize(positions); ++i) {
      const double* from = rows_[positions[i]];
      double* to = out.high + (i - first) * out.stride;
      for (Index j = 0; j <= i; ++j) to[j] = from[cells_[positions[j]]];
    }
  }

  [[nodiscard]] Costs costs() const override {
    const auto length = static_cast<double>(origin_.size());
    return {10 + 0.1 * length, 1, 0.2 * length * static_cast<double>(observations_)};
  }

 protected:
  explicit GramSet(Index observations) : observations_(observations) {}

  Array origin_;
  std::vector<Index> cells_;
  std::vector<const double*> rows_;

 private:
  const Kernels& kernels_ = kernels();
  Index observations_;
};

}  // namespace gramfit::detail

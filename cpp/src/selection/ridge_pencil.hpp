// Ridge's normal equations for a range of alphas, from one decomposition.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "gramfit/fit.hpp"
#include "linalg/tridiagonal.hpp"
#include "problem/model_moments.hpp"

namespace gramfit::detail {

/// Errors only choose an alpha, so double serves down to this scaled eigenvalue.
inline constexpr double kLeastSearchEigenvalue = 1e-11;

/// Some of the alphas, ascending, and their places among all.
struct AlphaRun {
  std::vector<double> alphas;
  std::vector<Index> places;
};

/// Divides the positive alphas into runs that one decomposition can serve, each within a factor.
std::vector<AlphaRun> runs_of(std::span<const double> alphas, double widest = 1e12);

inline double middle_of(std::span<const double> run) {
  return std::sqrt(run.front()) * std::sqrt(run.back());
}

/// The lower triangle of W diag(ridge) W', from the rows of W.
Cholesky whitened_ridge(VectorBuffer rows, std::span<const double> ridge, ThreadPool& pool);

/// A basis B whitens the system at a middle alpha m, and leaves its penalty a tridiagonal T. The
/// system for any alpha a is then I + (a / m - 1) T, in the coordinates B x.
class RidgePencil {
 public:
  /// For a run of alphas, with the system's diagonal raised by the fraction `jitter`. Empty if the
  /// moments' precision is too low, or if the system is singular.
  static std::optional<RidgePencil> of(const ModelMoments& sums, Precision precision,
                                       Penalty penalty, std::span<const double> alphas,
                                       double jitter, ThreadPool& pool);

  [[nodiscard]] Index size() const { return form_.size(); }
  /// B, row by row. It is zero in the constant columns.
  [[nodiscard]] const VectorBuffer& basis() const { return basis_; }
  [[nodiscard]] const Tridiagonal& form() const { return form_; }
  /// For each target, B X'y.
  [[nodiscard]] const VectorBuffer& cross() const { return cross_; }
  [[nodiscard]] Bidiagonal at(double alpha) const { return form_.factor(1, alpha / middle_ - 1); }
  /// Solves, in double, the system that `at` gave the factor of.
  [[nodiscard]] ExtendedVector solve(const Bidiagonal& factor, const Array& right) const;
  /// For each alpha, the fraction of each principal component of X that ridge keeps.
  [[nodiscard]] VectorBuffer shrinkage(std::span<const double> alphas) const;

 private:
  RidgePencil(const ModelMoments& sums, double middle, VectorBuffer whitening, Cholesky penalty,
              ThreadPool& pool);

  double middle_;
  VectorBuffer basis_;
  Tridiagonal form_;
  VectorBuffer cross_;
};

}  // namespace gramfit::detail

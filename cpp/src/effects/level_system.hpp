// The normal equations of the levels: D'WD effects = sums.
#pragma once

#include <array>
#include <optional>

#include "effects/preconditioner.hpp"

namespace gramfit::detail {

/// A value for each lane of a table.
using Lanes = std::array<double, kPadding>;

/// The largest factor is eliminated exactly, and the rest are solved by conjugate gradients. These
/// start with a diagonal preconditioner, and buy a stronger one if they prove slow.
///
/// The "energy" of some sums is what their solution takes off their column's sum of squares. For
/// the sums of a column's residuals, it is the squared distance of those from the exact ones.
class LevelSystem {
 public:
  /// The design must outlive this.
  LevelSystem(const Design& design, ThreadPool& pool);

  /// A table of sums in which the largest factor has been eliminated.
  struct Reduced {
    Index width;
    double* table;
    /// The energy in the largest factor, and an estimate from above of the whole.
    Lanes eliminated = {};
    Lanes energy = {};
    /// The sum of each level's squared sum over its mass, to which rounding is in proportion.
    Lanes size = {};
  };
  Reduced reduce(Index width, double* sums);

  /// Replaces the table by effects. It aims to leave an energy below `negligible`, or below
  /// `tolerance` squared times what is left of `squares`, but gains at most about eleven digits.
  void solve(const Reduced& sums, const Lanes& squares, const Lanes& negligible, double tolerance);

 private:
  class Iteration;

  /// Moves to a stronger preconditioner, if that costs less than so many more iterations.
  bool strengthen(double iterations);
  void multiply(Index width, const double* effects, double* out);
  [[nodiscard]] double least_eigenvalue() const;

  ThreadPool& pool_;
  Cells cells_;
  Array inverse_masses_;
  std::optional<Links> links_;
  std::optional<SparseTriangle> schur_;
  LevelPreconditioner preconditioner_;
  bool strengthened_ = false;
  /// Of the preconditioned matrix, apart from zero: below every Ritz value that has been seen.
  std::optional<double> least_eigenvalue_;
};

}  // namespace gramfit::detail

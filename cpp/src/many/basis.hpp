// Combinations of nearly collinear columns that are nearly orthogonal, and so can be fitted in
// double. Any such basis gives the same fit: a poor one only leaves it doubtful.
#pragma once

#include <vector>

#include "many/batch.hpp"

namespace gramfit::detail {

/// Each column of X plus multiples of those before it. It leaves y as it is.
class Basis {
 public:
  explicit Basis(const Matrix& x);

  /// A ridge penalty would not stay diagonal.
  static bool serves(const BatchModel& model) {
    return model.ridge == nullptr && model.features > 1;
  }

  /// For `WindowRun::proposal`.
  [[nodiscard]] double* proposal() { return proposal_.data(); }

  /// After the kernel has fitted a run: fits its doubtful windows again, in columns that are
  /// orthogonal in one of them, for as long as that settles any. The moments of the run's core, if
  /// it has one, must be in double-double.
  void refit(const WindowRun& run, const MomentsData* core, const BatchModel& model,
             const BatchResults& results, double* workspace);

 private:
  void take_proposal();
  /// Cell k of a row in this basis, given a function for the row's cells.
  template <class Cell>
  [[nodiscard]] Extended combine(Index k, const Cell& cell) const;
  /// A row of [X y] in this basis.
  [[nodiscard]] ExtendedVector of(const ExtendedVector& row) const;
  /// The moments in this basis of their rows less `shift`.
  [[nodiscard]] MomentsData of(MomentsData moments, const double* shift) const;

  Index p_;
  // As in `BatchBasis`.
  double rounding_ = 0;
  std::vector<double> factors_;
  std::vector<double> growth_;
  /// A better basis, in terms of this one.
  std::vector<double> proposal_;
  /// A run's head, and then its tail with the row that follows it.
  VectorBuffer rows_{0, 0};
};

}  // namespace gramfit::detail

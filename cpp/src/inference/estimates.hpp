// What an `Estimates` holds, and its algebra.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "gramfit/estimates.hpp"
#include "support/extended.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// A unit vector with no more than this of another in it is orthogonal to it, but for rounding.
inline constexpr double kOrthogonal = 1e-9;

/// `EstimatesRecord` describes the fields. Two are functions, since they are as large as the
/// covariance, and most summaries never ask for them.
struct EstimatesData {
  /// The standard error of a combination of the coordinates, over `scale`. NaN if its variance is
  /// no more than rounding.
  [[nodiscard]] double spread(ExtendedVector combination) const;
  /// The variance that rounding could have given a combination.
  [[nodiscard]] double noise_in(const ExtendedVector& combination) const;
  /// Whether a combination of the coordinates involves an `unsupported` direction.
  [[nodiscard]] bool is_unsupported(ExtendedVector combination) const;
  [[nodiscard]] Obstacle lack_of_support() const {
    return clustered ? Obstacle::single_cluster : Obstacle::single_row;
  }

  ExtendedVector coef;
  std::vector<double> standard_error;
  Index dimension = 0;
  std::function<ExtendedVector(Index)> loadings;
  std::optional<Symmetric> middle;
  Array noise;
  double scale = 1;
  std::function<std::vector<ExtendedVector>()> undetermined = [] {
    return std::vector<ExtendedVector>();
  };
  double tolerance = 0;
  std::vector<Array> unsupported;
  bool clustered = false;
  bool exact = false;
  Index df = 0;
  Index most_restrictions = std::numeric_limits<Index>::max();
};

/// Makes independent vectors orthonormal in their first `length` entries, each in terms of those
/// before it. Any later entries are combined alike.
void orthonormalise(std::vector<ExtendedVector>& vectors, Index length, ThreadPool& pool);

/// A M A', for the rows of A.
Symmetric congruence(const Symmetric& middle, const std::vector<ExtendedVector>& rows,
                     ThreadPool& pool);

/// values' inverse(covariance) values, less the same for the first `given`. NaN unless the
/// covariance has this rank, where a variance up to `noise` counts as zero.
double wald_statistic(const ExtendedVector& values, const Symmetric& covariance, const Array& noise,
                      Index rank, Index given, ThreadPool& pool);

}  // namespace gramfit::detail

// A Cholesky factor in double, which refinement makes as good as the products that it is of.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "linalg/cholesky.hpp"
#include "linalg/factor.hpp"

namespace gramfit::detail {

class DoubleFactor final : public Factor {
 public:
  /// Refinement converges quickly down to this scaled eigenvalue.
  static constexpr double kLeastToRefine = 1e-12;

  explicit DoubleFactor(const System& system);

  /// False if the scaled system has an eigenvalue below `least_eigenvalue`.
  bool factor(double least_eigenvalue, ThreadPool& pool);
  /// Also takes a singular system, as if it were moved by a few roundings. False if it takes more.
  bool factor_semidefinite(ThreadPool& pool);

  /// An estimate, for the scaled system.
  [[nodiscard]] double least_eigenvalue() const { return least_eigenvalue_; }
  /// Whether `solve` converges, and no column can be dependent to within its rounding.
  [[nodiscard]] bool is_regular() const { return least_eigenvalue_ > least_regular_; }
  [[nodiscard]] double least_regular() const { return least_regular_; }

  /// The columns of which earlier ones leave less than this fraction of their squares.
  [[nodiscard]] std::vector<Index> small_pivots(double limit) const;
  /// Combinations of the columns that, with the `known` ones, span the eigenvectors of the scaled
  /// system whose eigenvalues are below `floor`. Empty if that takes more than `most`.
  [[nodiscard]] std::optional<std::vector<Array>> weak_directions(
      double floor, Index most, std::span<const Array> known = {}) const;

  [[nodiscard]] ExtendedVector solve(const ExtendedVector& right) const override;
  /// Refines against more exact products than the system's own.
  using Multiply = std::function<ExtendedVector(const ExtendedVector&)>;
  [[nodiscard]] ExtendedVector solve(const ExtendedVector& right, const Multiply& multiply) const;
  /// Without refinement.
  [[nodiscard]] ExtendedVector solve_roughly(const ExtendedVector& right) const;
  [[nodiscard]] Remainder remainder(Index column) const override;
  [[nodiscard]] double deviation(Index column) const override;

 private:
  void load(ThreadPool& pool);
  /// Of a vector in the scaled system's units.
  [[nodiscard]] double scaled_length(const Array& vector) const;

  const Symmetric& products_;
  std::vector<double> ridge_;
  Cholesky cholesky_;
  double least_eigenvalue_ = 0;
  double least_regular_ = kLeastToRefine;
};

}  // namespace gramfit::detail

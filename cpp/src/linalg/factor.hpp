// Solving a symmetric system to full accuracy, whatever its units, condition or rank.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "support/extended.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// The matrix `products + diag(ridge)`, where `products` holds the cross-products of some columns.
struct System {
  const Symmetric& products;
  std::vector<double> ridge;
  /// For each column, the length of the error that rounding its cells may have left in it.
  std::vector<double> rounding;
  /// Columns that are zero to within rounding. They take no part, and their unknowns are zero.
  std::vector<bool> constant;
};

/// What the independent columns before it leave of a column.
struct Remainder {
  /// Of that column and the earlier ones, in their own units.
  ExtendedVector combination;
  /// One for an independent column. For any other it is rounding error.
  double length = 0;
  bool independent = false;
};

/// A Cholesky factorisation of a system scaled to a unit diagonal. It refers to the products.
class Factor {
 public:
  Factor(const Factor&) = delete;
  Factor& operator=(const Factor&) = delete;
  virtual ~Factor() = default;

  /// Products rounded to double give a solution with a relative error near epsilon over the scaled
  /// system's least eigenvalue. This keeps 13 digits.
  static constexpr double kLeastEigenvalue = 1e-3;

  /// In double precision. Null if the scaled system has an eigenvalue below `least_eigenvalue`.
  static std::unique_ptr<Factor> in_double(const System& system, ThreadPool& pool,
                                           double least_eigenvalue = kLeastEigenvalue);
  /// In double-double, leaving out each column that earlier ones explain to within rounding.
  static std::unique_ptr<Factor> extended(const System& system, ThreadPool& pool);
  /// The first of those that serves. If it is only for so many calls of `solve`, and not for
  /// remainders, refinement lets double serve far more often.
  static std::unique_ptr<Factor> of(const System& system, ThreadPool& pool,
                                    std::optional<Index> solves = std::nullopt);

  /// A solution in which the unknowns of columns left out are zero.
  [[nodiscard]] virtual ExtendedVector solve(const ExtendedVector& right) const = 0;
  /// Takes away a vector's component in the null space, which makes a solution the shortest.
  virtual void remove_null_part(ExtendedVector& /*vector*/) const {}
  /// For a column that is not constant. The independent columns' remainders are orthonormal.
  [[nodiscard]] virtual Remainder remainder(Index column) const = 0;

  /// Roughly the root of a diagonal cell of the inverse, for a column that is not constant.
  [[nodiscard]] virtual double deviation(Index column) const = 0;

  [[nodiscard]] Index rank() const { return rank_; }
  /// Every column that takes part in a dependence, in order.
  [[nodiscard]] const std::vector<Index>& collinear() const { return collinear_; }
  /// A basis of the combinations of those columns that are zero to within rounding.
  [[nodiscard]] const std::vector<Array>& dependences() const { return dependences_; }
  /// Whether every column left out is dependent to within the precision of the products themselves.
  [[nodiscard]] bool is_exactly_dependent() const { return exactly_dependent_; }

 protected:
  explicit Factor(const System& system) {
    columns_.reserve(system.products.size);
    for (Index j = 0; j < system.products.size; ++j) {
      if (!system.constant[j]) columns_.push_back(j);
    }
    scale_.resize(columns_.size());
  }

  [[nodiscard]] Index size() const { return std::ssize(columns_); }
  [[nodiscard]] Index position(Index column) const {
    return std::ranges::lower_bound(columns_, column) - columns_.begin();
  }

  /// Those that are not constant, and by what each is scaled.
  std::vector<Index> columns_;
  std::vector<double> scale_;
  bool exactly_dependent_ = true;
  Index rank_ = 0;
  std::vector<Index> collinear_;
  std::vector<Array> dependences_;
};

}  // namespace gramfit::detail

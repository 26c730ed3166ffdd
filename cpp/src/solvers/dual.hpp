// Least squares and ridge for more columns than rows, in the dual form: an n x n system.
#pragma once

#include <memory>
#include <vector>

#include "gramfit/fit.hpp"
#include "linalg/double_factor.hpp"
#include "linalg/gram.hpp"
#include "moments/profile.hpp"
#include "problem/extended_columns.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {

/// Let Z be the centred columns, each divided by the root of its penalty weight, with each row
/// times the root of its weight. Ridge's coefficients on Z are then Z' inverse(Z Z' + alpha I) y.
class Dual {
 public:
  /// `only_solves` promises that the products will not be rounded to double, which lets them take
  /// in larger columns.
  Dual(const Dataset& data, const Options& options, Precision precision, ThreadPool& pool,
       bool only_solves = false);

  [[nodiscard]] Precision precision() const { return precision_; }
  /// `row_products`, made once.
  const Symmetric& products() {
    if (products_.size == 0) products_ = row_products();
    return products_;
  }
  /// Z Z'. With an intercept, the null direction that centring makes is given a typical eigenvalue.
  [[nodiscard]] Symmetric row_products() const;
  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const ExtendedColumns& columns() const { return columns_; }
  /// Columns kept out of Z, whose coefficients come from a bordered system: those with no penalty,
  /// and those so large that their products would swamp the rest.
  [[nodiscard]] const std::vector<Index>& border() const { return border_; }
  /// Whether solving for them costs more than making the products again.
  [[nodiscard]] bool has_costly_border() const { return 4 * std::ssize(border_) > data_.rows(); }
  /// A column's multiple of alpha.
  [[nodiscard]] double penalty_weight(Index column) const { return penalty_weights_[column]; }

  /// Factors at a ridge alpha no smaller than that of the options, for so many targets or for any
  /// number. Fails if the precision is too low, and for least squares whose rows are dependent
  /// until the border is counted.
  [[nodiscard]] bool factor(double alpha, std::optional<Index> targets = std::nullopt);
  /// After `factor`: the residuals of a column of `columns()`.
  [[nodiscard]] ExtendedVector residuals(ExtendedVector target) const;

  [[nodiscard]] Attempt<Fit> solve(double alpha);
  [[nodiscard]] Attempt<Fit> solve() { return solve(alpha_); }

 private:
  /// The dual coefficients, one for each row, and the coefficients of the border.
  struct Unknowns {
    ExtendedVector of_rows;
    ExtendedVector of_border;
  };

  void choose_border(bool only_solves);
  [[nodiscard]] System row_system() const;
  [[nodiscard]] bool factor_rows(double alpha, std::optional<Index> solves);
  void factor_border();
  [[nodiscard]] bool yields_to_moments() const;
  [[nodiscard]] ExtendedVector solve_rows(const ExtendedVector& right) const;
  /// The eigenvalue that `row_products` gives the null direction, over the total weight.
  [[nodiscard]] double null_eigenvalue() const;
  /// Replaces the target with its residuals.
  Unknowns regress(ExtendedVector& target) const;
  [[nodiscard]] ExtendedVector coefficients(const Unknowns& unknowns) const;

  const Dataset& data_;
  const Options& options_;
  Precision precision_;
  ThreadPool& pool_;
  Profile profile_;
  ExtendedColumns columns_;
  double alpha_;
  std::vector<double> penalty_weights_;
  /// Each column's factor in Z, or 0 if it is not in Z.
  Array scale_;
  std::vector<Index> border_;
  /// Made by the first `factor`.
  Symmetric products_;
  std::unique_ptr<Factor> factor_;
  /// The same factor, if its solves must be refined against the data itself.
  const DoubleFactor* rough_factor_ = nullptr;
  /// What the sums that give the coefficients need.
  Precision factor_precision_ = Precision::standard;
  /// With the border B and K = Z Z' + alpha I: K^-1 B, and the Schur complement B' K^-1 B.
  std::vector<ExtendedVector> solved_border_;
  Symmetric schur_;
  std::unique_ptr<Factor> schur_factor_;
};

}  // namespace gramfit::detail

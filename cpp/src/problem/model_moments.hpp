// A model's normal equations, from the moments.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gramfit/fit.hpp"
#include "linalg/factor.hpp"
#include "moments/moments_data.hpp"
#include "moments/statistics.hpp"

namespace gramfit::detail {

/// The moments about the means if the model has an intercept, and about zero if not.
class ModelMoments {
 public:
  /// Columns that were derived from others, as by taking out fixed effects, keep the rounding error
  /// of those. For them, `rounding` gives its length in each column of [X y].
  ModelMoments(const MomentsData& centred, bool fit_intercept, std::vector<double> rounding = {})
      : centred_(centred), rounding_(std::move(rounding)) {
    if (!fit_intercept) uncentred_ = centred.about_origin();
  }

  const MomentsData& operator*() const { return uncentred_ ? *uncentred_ : centred_; }
  const MomentsData* operator->() const { return &**this; }

  [[nodiscard]] Statistics statistics() const;
  [[nodiscard]] bool is_derived() const { return !rounding_.empty(); }
  /// The length of the error that rounding may have left in a column of [X y].
  [[nodiscard]] double rounding(Index column) const;
  /// Of each feature, intercept or not.
  [[nodiscard]] std::vector<double> variances() const;
  /// The features that are constant (with an intercept) or zero (without) to within rounding,
  /// including those from `first_null_component` on.
  [[nodiscard]] std::vector<bool> constant() const;
  /// The normal equations under a ridge penalty, or none.
  [[nodiscard]] System system(const Penalty& penalty) const;
  /// Factors the normal equations. Columns that agree to within the rounding of single precision
  /// count as collinear, unless their difference significantly predicts a target. `solves` is as in
  /// `Factor::of`.
  [[nodiscard]] std::unique_ptr<Factor> factor(const Penalty& penalty, ThreadPool& pool,
                                               std::optional<Index> solves = std::nullopt) const;
  /// Whether some combination of the columns is one in every row, given the factor of their
  /// unpenalised system about zero.
  [[nodiscard]] bool spans_constant(const Factor& factor) const;
  /// A target's coefficients, with the intercept and sums of squares that follow from them.
  [[nodiscard]] Solution solution(Index target, const ExtendedVector& coef) const;

 private:
  [[nodiscard]] bool predicts_better(const Factor& finer, const Factor& coarser,
                                     const System& system) const;

  const MomentsData& centred_;
  std::vector<double> rounding_;
  std::optional<MomentsData> uncentred_;
};

}  // namespace gramfit::detail

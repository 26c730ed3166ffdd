// Fitting a fold's training moments, one penalty after another.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "selection/ridge_pencil.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {

/// Ridge's alphas share a decomposition where there are many, and each solution is then refined
/// against the moments.
class FoldFitter {
 public:
  /// `alphas` are those that will be asked for.
  FoldFitter(std::shared_ptr<const MomentsData> train, Precision precision, const Options& options,
             std::span<const double> alphas, ThreadPool& pool);

  /// A score needs fewer digits than coefficients do, so only the error of the residuals counts.
  [[nodiscard]] Attempt<Fit> fit(const Options& options) const;

 private:
  struct Run {
    double least;
    double most;
    RidgePencil pencil;
  };

  /// Empty if refinement does not settle.
  [[nodiscard]] std::optional<Fit> refined(const RidgePencil& pencil, const Penalty& penalty) const;

  std::shared_ptr<const MomentsData> train_;
  std::unique_ptr<ModelMoments> sums_;
  Precision precision_;
  std::vector<Run> runs_;
  ThreadPool& pool_;
};

}  // namespace gramfit::detail

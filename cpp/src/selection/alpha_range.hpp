// Over which alphas a penalty matters: from the empty model to the unpenalised one.
#pragma once

#include <mutex>
#include <vector>

#include "penalty/kkt.hpp"
#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Nothing here depends on the units of y, nor on those of a standardised column.
class AlphaRange {
 public:
  AlphaRange(const CoordinateProblem& problem, const Penalty& penalty, ThreadPool& pool);

  /// The least alpha at which the elastic net's penalised coefficients are all at rest.
  [[nodiscard]] double alpha_max(Index target, Options options) const;
  /// That alpha; or, with no L1 part, one that shrinks the fit almost to zero.
  [[nodiscard]] double largest(Index target, const Options& options) const;
  /// `eps`, divided by ten until the penalty is negligible at alpha = `eps * top`. Whole decades
  /// keep rounding errors out of the grid, so it is the same however the data is read.
  [[nodiscard]] double min_alpha_ratio(double eps, double top, Index target, Options options) const;

 private:
  [[nodiscard]] double small_scale(double Term::* size, double Term::* factor) const;
  [[nodiscard]] double penalty(const KktCheck& objective, std::span<const double> coef) const;
  [[nodiscard]] const std::vector<Array>& least_squares() const;

  const CoordinateProblem& problem_;
  const Statistics& statistics_;
  std::vector<Term> terms_;
  ThreadPool& pool_;
  /// For each target, made on first use; empty unless the problem holds the moments of tall data.
  mutable std::vector<Array> least_squares_;
  mutable std::once_flag solving_;
};

}  // namespace gramfit::detail

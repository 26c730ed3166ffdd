// The problem for data with too many rows and columns to hold: each product is a pass over chunks.
#pragma once

#include <functional>
#include <optional>

#include "data/dataset.hpp"
#include "problem/problem.hpp"

namespace gramfit::detail {

/// Holds O(p) numbers besides the current chunk. The source must outlive it.
class ChunkProblem final : public Problem {
 public:
  ChunkProblem(const ChunkSource& source, bool fit_intercept, ThreadPool& pool);

  [[nodiscard]] const Statistics& statistics() const override { return statistics_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;

 private:
  /// Throws `InvalidInput` if the source no longer gives what it first gave.
  void pass(const std::function<void(const Dataset&)>& visit) const;

  const ChunkSource& source_;
  ThreadPool& pool_;
  /// Counting those of weight zero.
  Index all_rows_ = 0;
  Statistics statistics_;
};

}  // namespace gramfit::detail

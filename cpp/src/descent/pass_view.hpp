// The view for data too large in both directions: every product is one more pass over its chunks.
#pragma once

#include <functional>
#include <optional>

#include "data/dataset.hpp"
#include "descent/view.hpp"

namespace gramfit::detail {

/// Holds O(p) numbers besides the chunk in hand. Refers to the source.
class PassView final : public View {
 public:
  PassView(const ChunkSource& source, bool fit_intercept, Team& team);

  [[nodiscard]] const Statistics& statistics() const override { return statistics_; }
  [[nodiscard]] Array correlation(Index target, const Array& coef) const override;
  [[nodiscard]] double residual_squares(Index target, const Array& coef) const override;

 private:
  /// Throws `InvalidInput` if the source no longer gives what it first gave.
  void pass(const std::function<void(const Dataset&)>& visit) const;

  const ChunkSource& source_;
  Team& team_;
  /// Counting those of weight zero.
  Index all_rows_ = 0;
  Statistics statistics_;
};

}  // namespace gramfit::detail

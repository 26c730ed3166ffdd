// Exact linear relations among the features, such as that of a category's indicators.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "linalg/gram.hpp"

namespace gramfit::detail {

/// In each row, the features times `factors` add up to `total`.
struct Relation {
  Array factors;
  double total;
};

/// The factors of those relations that leave a model's coefficients undetermined.
std::vector<Array> null_vectors(std::span<const Relation> relations, bool fit_intercept);

/// Tests relations on the panels of a pass in double, which costs little while they are in cache.
class RelationCheck {
 public:
  explicit RelationCheck(std::vector<Relation> suspected)
      : relations_(std::move(suspected)), rows_(relations_.size()) {}

  /// Forgets any earlier pass.
  void restart() {
    for (auto& count : rows_) count = 0;
  }
  /// The panel holds [1, X - shift], times the roots of the weights. For any thread.
  void test(const Panel& panel, const double* shift, Index rows);
  /// Those that held in this many rows.
  [[nodiscard]] std::vector<Relation> confirmed(Index rows) const;

 private:
  std::vector<Relation> relations_;
  std::vector<std::atomic<Index>> rows_;
};

}  // namespace gramfit::detail

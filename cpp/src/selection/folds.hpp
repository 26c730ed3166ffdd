// Which rows each fold trains and tests on.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/cross_validation.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {

/// Rows are listed in order. One that is listed twice counts twice.
class Folds {
 public:
  /// Throws `InvalidInput` for too few or too many folds, and for rows that do not exist.
  Folds(const Dataset& data, const Search& search);

  [[nodiscard]] Index count() const { return count_; }
  /// Each row's fold, if the test sets partition the rows and each training set is the complement.
  [[nodiscard]] std::span<const std::int32_t> partition() const { return partition_; }
  [[nodiscard]] std::vector<Index> test_rows(Index fold) const;
  [[nodiscard]] std::vector<Index> train_rows(Index fold) const;

 private:
  Index rows_;
  Index count_;
  std::span<const Split> splits_;
  std::vector<std::int32_t> partition_;
};

/// The data's weights on these rows, and zero on the rest. Padded.
Array weights_on(const Dataset& data, std::span<const Index> rows);

}  // namespace gramfit::detail

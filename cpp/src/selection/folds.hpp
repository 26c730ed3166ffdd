// Which rows each fold trains and tests on, and their moments.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/cross_validation.hpp"
#include "linalg/gram.hpp"
#include "moments/moments_data.hpp"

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

/// The moments of each fold's two sets of rows, and of all the rows.
class FoldMoments {
 public:
  using Shared = std::shared_ptr<const MomentsData>;

  /// Each part is tested on in turn, after training on the others.
  explicit FoldMoments(std::vector<Shared> parts);
  static FoldMoments of(const Dataset& data, const Folds& folds, Precision precision,
                        ThreadPool& pool);

  [[nodiscard]] Index count() const { return std::ssize(tests_); }
  [[nodiscard]] const Shared& total() const { return total_; }
  [[nodiscard]] const MomentsData& test(Index fold) const { return *tests_[fold]; }
  [[nodiscard]] MomentsData train(Index fold) const;

 private:
  FoldMoments() = default;

  std::vector<Shared> tests_;
  /// Empty if the test sets partition the rows.
  std::vector<Shared> trains_;
  /// For a partition: the moments of each `group_` consecutive test sets, to save merges in
  /// `train`.
  std::vector<MomentsData> groups_;
  Index group_ = 1;
  Shared total_;
};

}  // namespace gramfit::detail

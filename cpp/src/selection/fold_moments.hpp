// The moments of each fold's rows.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "gramfit/plan.hpp"
#include "moments/groups.hpp"
#include "selection/folds.hpp"

namespace gramfit::detail {

/// Training sets are merged from parts, not subtracted from the total: a column that is constant in
/// one must come out so. Folds that are too many to keep the moments of are read again as needed.
class FoldMoments {
 public:
  using Shared = std::shared_ptr<const MomentsData>;
  using Visit = std::function<void(Index fold, const Shared& train)>;

  /// Each part is tested on in turn, after training on the others.
  explicit FoldMoments(std::vector<Shared> parts);
  /// The data, the folds and the pool must outlive it.
  FoldMoments(const Dataset& data, const Folds& folds, Precision precision, ThreadPool& pool);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] const Shared& total() const { return total_; }
  /// Whether the rows are at hand, and the test sets partition them.
  [[nodiscard]] bool partitions_data() const { return data_ != nullptr && !groups_.empty(); }
  /// From several threads at once. A partition's folds that are marked as `done` are passed over.
  void each_fold(ThreadPool& pool, const Visit& visit, const std::vector<bool>& done = {}) const;

  /// Whether `test` serves. If not, `test_rows` does.
  [[nodiscard]] bool has_tests() const { return std::ssize(parts_) == count_; }
  [[nodiscard]] const MomentsData& test(Index fold) const { return *parts_[fold]; }
  [[nodiscard]] std::vector<Index> test_rows(Index fold) const;

 private:
  void merge_parts();
  [[nodiscard]] MomentsData outside(Index part) const;
  [[nodiscard]] std::vector<Index> rows_of(Range folds) const;
  /// Visits a run of folds, given the moments of all the others.
  void halve(Range folds, MomentsData others, ThreadPool& pool, const Visit& visit,
             const std::vector<bool>& done) const;

  Index count_;
  const Dataset* data_ = nullptr;
  const Folds* folds_ = nullptr;
  Accumulator read_;
  /// Of the test sets of each `folds_per_part_` folds.
  std::vector<Shared> parts_;
  Index folds_per_part_ = 1;
  /// Set if a part has several folds.
  std::unique_ptr<Grouping> grouping_;
  /// Only where the test sets do not partition the rows.
  std::vector<Shared> trains_;
  /// Only where they do: of each `parts_per_group_` parts, to save merges.
  std::vector<MomentsData> groups_;
  Index parts_per_group_ = 1;
  Shared total_;
};

}  // namespace gramfit::detail

// Which rows each fold trains and tests on, and their moments.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/cross_validation.hpp"
#include "moments/gram.hpp"
#include "moments/sums.hpp"

namespace gramfit::detail {

/// Runs of consecutive rows, in order of their first rows. A row that is listed twice counts twice.
using RowSet = std::vector<Range>;

struct Fold {
  RowSet test;
  RowSet train;
};

/// Throws `InvalidInput` for too few or too many folds, and for rows that do not exist.
std::vector<Fold> folds_of(const Dataset& data, const Search& search);

/// The data's weights on these rows, and zero on the rest. Padded.
Array weights_on(const Dataset& data, const RowSet& rows);

/// The moments of each fold's two sets of rows, and of all the rows.
class FoldSums {
 public:
  using Shared = std::shared_ptr<const Sums>;

  /// Each part is tested on in turn, after training on the others.
  explicit FoldSums(std::vector<Shared> parts);
  static FoldSums of(const Dataset& data, std::span<const Fold> folds, Precision precision,
                     Team& team);

  [[nodiscard]] Index count() const { return std::ssize(tests_); }
  [[nodiscard]] const Shared& total() const { return total_; }
  [[nodiscard]] const Sums& test(Index fold) const { return *tests_[fold]; }
  [[nodiscard]] Sums train(Index fold) const;

 private:
  FoldSums() = default;

  std::vector<Shared> tests_;
  /// Empty where the test sets divide the rows among them.
  std::vector<Shared> trains_;
  /// Then, the sums of each `group_` test sets in a row, so that a training set takes few merges.
  std::vector<Sums> groups_;
  Index group_ = 1;
  Shared total_;
};

}  // namespace gramfit::detail

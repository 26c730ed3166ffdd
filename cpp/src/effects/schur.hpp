// Forming the Schur complement that `Cells` multiplies by.
#pragma once

#include <optional>
#include <vector>

#include "effects/cells.hpp"
#include "kernels/levels.hpp"

namespace gramfit::detail {

/// What a `SparseRows` points at.
struct SparseTriangle {
  std::vector<Index> starts = {0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  std::vector<double> diagonal;

  void add(Index column, double value) {
    columns.push_back(static_cast<std::int32_t>(column));
    values.push_back(value);
  }
  void end_row(double on_diagonal) {
    starts.push_back(std::ssize(columns));
    diagonal.push_back(on_diagonal);
  }
  [[nodiscard]] SparseRows view() const {
    return {std::ssize(diagonal), starts.data(), columns.data(), values.data(), diagonal.data()};
  }
};

/// For each level, the groups that link it to another level of its factor. No others add to S.
class Links {
 public:
  Links(const Cells& cells, ThreadPool& pool);

  /// How many cells `schur_complement` visits.
  [[nodiscard]] double work() const;
  /// The upper triangle of S, unless that has more than so many entries.
  [[nodiscard]] std::optional<SparseTriangle> schur_complement(Index most_entries,
                                                               ThreadPool& pool) const;

 private:
  class RowMaker;

  /// Groups whose cells are alike, as most are in a panel, are visited once.
  struct Pattern {
    Index group;
    double count;
  };
  struct OfFactor {
    std::vector<Pattern> patterns;
    /// Each level's patterns are those in `links` from its start up to the next level's.
    std::vector<Index> starts;
    Codes links;
    double work = 0;
  };

  void find(Index f, ThreadPool& pool);

  const Cells& cells_;
  std::vector<OfFactor> factors_;
};

}  // namespace gramfit::detail

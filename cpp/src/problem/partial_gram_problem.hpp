// The problem for one sparse solution on tall data, which needs the products of only a few columns.
#pragma once

#include "problem/column_problem.hpp"

namespace gramfit::detail {

class PartialGramProblem final : public ColumnProblem {
 public:
  using ColumnProblem::ColumnProblem;

  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] Schedule schedule() const override;
};

}  // namespace gramfit::detail

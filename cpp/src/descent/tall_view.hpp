// The view for one sparse solution on tall data, which needs the products of only a few columns.
#pragma once

#include "descent/column_view.hpp"

namespace gramfit::detail {

class TallView final : public ColumnView {
 public:
  using ColumnView::ColumnView;

  [[nodiscard]] std::unique_ptr<WorkingSet> working_set(Index target) const override;
  [[nodiscard]] Pace pace() const override;
};

}  // namespace gramfit::detail

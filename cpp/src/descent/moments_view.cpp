#include "descent/moments_view.hpp"

#include <algorithm>

#include "descent/gram_set.hpp"
#include "descent/sharpen.hpp"

namespace gramfit::detail {
namespace {

/// The state is the correlation of every column.
class AllColumns final : public GramSet {
 public:
  AllColumns(const MomentsView& view, Index target)
      : GramSet(view.statistics().rows), view_(view), target_(target) {
    origin_ = view.cross(target);
  }

  void choose(std::vector<Index>& columns) override {
    cells_ = columns;
    rows_.clear();
    for (const Index j : columns) rows_.push_back(view_.row(j));
  }

  [[nodiscard]] std::vector<Array> correlations(std::span<const Array> states) const override {
    return {states.begin(), states.end()};
  }

  [[nodiscard]] double residual_squares(const Array& coef, const Array& /*state*/) const override {
    return view_.residual_squares(target_, coef);
  }

 private:
  const MomentsView& view_;
  Index target_;
};

}  // namespace

MomentsView::MomentsView(const Sums& sums, bool fit_intercept, Team& team, bool provisional)
    : sums_(sums, fit_intercept),
      team_(team),
      provisional_(provisional),
      statistics_(sums_.statistics()),
      stride_(line_stride(sums.features())),
      products_(sums.features() * stride_) {
  const Index p = sums.features();
  // A few rows at a time, so that mirroring them fills whole cache lines.
  for (Index b = 0; b * kPadding < p; ++b) {
    const Range rows = piece(b, kPadding, p);
    for (Index i = rows.begin; i < rows.end; ++i) {
      std::copy_n(sums_->xx.row(i).high, i + 1, &products_[i * stride_]);
    }
    for (Index j = 0; j < rows.end; ++j) {
      for (Index i = std::max(rows.begin, j + 1); i < rows.end; ++i) {
        products_[j * stride_ + i] = row(i)[j];
      }
    }
  }
}

Array MomentsView::correlation(Index target, const Array& coef) const {
  const Index p = std::ssize(coef);
  Array result = target == kNoTarget ? Array(p) : cross(target);
  const auto dot = kernels().dot;
  team_.split(p, 1 + 200'000 / p, [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) result[i] -= dot(row(i), coef.data(), p);
  });
  return result;
}

double MomentsView::residual_squares(Index target, const Array& coef) const {
  return std::max(sums_->residual_squares(target, ExtendedVector(coef)).high, 0.0);
}

std::optional<Dependence> MomentsView::dependence() const {
  const auto factor = Factor::of(sums_.system({}), team_);
  return Dependence{factor->rank(), factor->collinear(), factor->dependences()};
}

std::unique_ptr<WorkingSet> MomentsView::working_set(Index target) const {
  return std::make_unique<AllColumns>(*this, target);
}

const Sums& MomentsView::finest_sums() const {
  if (provisional_) throw Blurred();
  return *sums_;
}

CoordinateView::Pace MomentsView::pace() const { return {1, statistics_.features() < 150 ? 1 : 2}; }

}  // namespace gramfit::detail

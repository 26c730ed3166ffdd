#include "problem/moments_problem.hpp"

#include <algorithm>

#include "data/rounding.hpp"
#include "problem/gram_set.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// The state is the correlation of every column.
class AllColumns final : public GramSet {
 public:
  AllColumns(const MomentsProblem& problem, Index target)
      : GramSet(problem.statistics().rows), problem_(problem), target_(target) {
    origin_ = problem.cross(target);
  }

  void choose(std::vector<Index>& columns) override {
    cells_ = columns;
    rows_.clear();
    for (const Index j : columns) rows_.push_back(problem_.row(j));
  }

  [[nodiscard]] std::vector<Array> correlations(std::span<const Array> states) const override {
    return {states.begin(), states.end()};
  }

  [[nodiscard]] double residual_squares(const Array& coef, const Array& /*state*/) const override {
    return problem_.residual_squares(target_, coef);
  }

 private:
  const MomentsProblem& problem_;
  Index target_;
};

}  // namespace

MomentsProblem::MomentsProblem(const MomentsData& sums, bool fit_intercept, Precision precision,
                               ThreadPool& pool)
    : sums_(sums, fit_intercept),
      pool_(pool),
      precision_(precision),
      statistics_(sums_.statistics()),
      stride_(vector_stride(sums.features())),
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

Array MomentsProblem::correlation(Index target, const Array& coef) const {
  const Index p = std::ssize(coef);
  Array result = target == kNoTarget ? Array(p) : cross(target);
  const auto dot = kernels().dot;
  pool_.split(p, 1 + 200'000 / p, [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) result[i] -= dot(row(i), coef.data(), p);
  });
  return result;
}

double MomentsProblem::residual_squares(Index target, const Array& coef) const {
  const ExtendedVector wide(coef);
  if (target != kNoTarget) return std::max(sums_->residual_squares(target, wide).high, 0.0);
  // This judges whether a vector is null, which rounded moments must not seem to prove.
  const double rounding =
      precision_ == Precision::standard ? kEpsilon * sums_->squared_terms(coef) : 0;
  return std::max(dot(wide, sums_->xx * wide).high, rounding);
}

std::optional<LinearDependence> MomentsProblem::dependence() const {
  const auto factor = sums_.factor({}, pool_);
  return LinearDependence{factor->rank(), factor->collinear(), factor->dependences()};
}

std::unique_ptr<WorkingSet> MomentsProblem::working_set(Index target) const {
  return std::make_unique<AllColumns>(*this, target);
}

ExtendedVector MomentsProblem::extended_correlation(Index target,
                                                    const ExtendedVector& coef) const {
  ExtendedVector result = sums_->xy[target];
  result.add(-1.0, sums_->xx * coef);
  return result;
}

Symmetric MomentsProblem::extended_products(std::span<const Index> columns) const {
  return sums_->select(columns).xx;
}

CoordinateProblem::Schedule MomentsProblem::schedule() const {
  const Index p = statistics_.features();
  return {p <= tuning::kFewColumns ? 8 : 1, p < tuning::kColumnsForTwoThreads ? 1 : 2};
}

}  // namespace gramfit::detail

#include "problem/column_problem.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "data/products.hpp"
#include "data/scattered.hpp"
#include "penalty/penalty.hpp"
#include "problem/conditioning.hpp"
#include "problem/residual_sets.hpp"
#include "problem/sparse_factor.hpp"
#include "support/text.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// Turns the predictions for a block of rows into weighted residuals.
class Residuals {
 public:
  Residuals(const Dataset& data, const Statistics& whole, Index target, const Array& coef)
      : data_(data),
        centre_(whole.centre.high.data()),
        large_mean_(whole.large_mean),
        target_(target) {
    // The offset in every residual from rounding the centre to double.
    offset_ = -kernels().dot(whole.centre.low.data(), coef.data(), data.features());
    if (target != Problem::kNoTarget) offset_ += whole.centre.low[data.features() + target];
  }

  /// Gives their sum of squares.
  double from_predictions(Range rows, Array& values) {
    const Index n = rows.size();
    for (Index i = 0; i < n; ++i) values[i] = -values[i] - offset_;
    if (target_ != Problem::kNoTarget) {
      scratch_.resize(padded(n));
      data_.y().read_columns(rows, {target_, target_ + 1}, centre_ + data_.features(),
                             scratch_.data(), 0);
      kernels().add_scaled(values.data(), 1, scratch_.data(), n);
    }
    if (data_.weights() == nullptr) return kernels().dot(values.data(), values.data(), n);
    scratch_.resize(padded(n));
    data_.read_weights(rows, scratch_.data());
    double squares = 0;
    for (Index i = 0; i < n; ++i) {
      const double residual = scratch_[i] > 0 ? values[i] : 0;
      values[i] = scratch_[i] * residual;
      squares += values[i] * residual;
      scratch_[i] = scratch_[i] > 0 ? 1 : 0;
    }
    return squares;
  }

  /// For the rows last given.
  [[nodiscard]] Matrix::Correlation correlation(const Array& values, double* out) const {
    const bool masked = data_.weights() != nullptr && data_.skips_zero_weight();
    return {
        centre_,    {values.data(), 0, 1}, {out, 0, 1}, false, masked ? scratch_.data() : nullptr,
        large_mean_};
  }

 private:
  const Dataset& data_;
  const double* centre_;
  bool large_mean_;
  Index target_;
  double offset_;
  Array scratch_;
};

}  // namespace

ResidualSums residual_sums(const Dataset& data, const Statistics& whole, Index target,
                           const Array& coef, bool correlate, ThreadPool& pool) {
  const Matrix& x = data.x();
  const Index n = data.rows();
  const Index p = data.features();
  const double* centre = whole.centre.high.data();
  const Vectors factors{coef.data(), 0, 1};
  const Index wanted = correlate ? p : 0;
  if (!x.prefers_rows()) {
    Array values = sum_over_parts(p, x.cells(), padded(n), pool, [&](Range cols, double* sums) {
      x.multiply({0, n}, cols, centre, factors, {sums, 0, 1});
    });
    Residuals residuals(data, whole, target, coef);
    ResidualSums sums{residuals.from_predictions({0, n}, values), Array(wanted)};
    if (!correlate) return sums;
    correlate_columns(x, residuals.correlation(values, sums.correlation.data()), pool);
    whole.finish_centring(std::span(values).first(n), sums.correlation.data());
    return sums;
  }
  // Each block of rows is still in cache for the second product.
  const Index height =
      has_plain_rows(x) ? padded(ceil_div(x.rows_per_task(), 4)) : x.rows_per_task();
  Array all = sum_over_parts(n, x.cells(), wanted + 1, pool, [&](Range part, double* sums) {
    Residuals residuals(data, whole, target, coef);
    Array values;
    for (Index first = part.begin; first < part.end; first += height) {
      const Range rows{first, std::min(first + height, part.end)};
      values.assign(padded(rows.size()), 0);
      x.multiply(rows, {0, p}, centre, factors, {values.data(), 0, 1});
      sums[wanted] += residuals.from_predictions(rows, values);
      if (correlate) {
        x.correlate(rows, {0, p}, residuals.correlation(values, sums));
        whole.finish_centring(std::span(values).first(rows.size()), sums);
      }
      pool.poll();
    }
  });
  const double squares = all.back();
  all.pop_back();
  return {squares, std::move(all)};
}

Array ColumnProblem::correlation(Index target, const Array& coef) const {
  return residual_sums(data_, profile_, target, coef, true, pool_).correlation;
}

void ColumnProblem::multiply(std::span<Direction* const> directions) const {
  if (!hessian_) hessian_ = SparseHessian::of(data_, profile_, pool_);
  *hessian_ ? (*hessian_)->multiply(directions) : Problem::multiply(directions);
}

Index ColumnProblem::directions_at_once() const { return data_.x().sparse() != nullptr ? 2 : 1; }

Array ColumnProblem::cross(Index target) const {
  if (target == 0) return profile_.first_cross;
  Array weighted = profile_.responses[target];
  std::ranges::transform(weighted, profile_.weights, weighted.begin(), std::multiplies{});
  Array cross(data_.features());
  profile_.correlate(data_, {weighted.data(), 0, 1}, {cross.data(), 0, 1}, pool_);
  return cross;
}

double ColumnProblem::residual_squares(Index target, const Array& coef) const {
  if (hessian_ && *hessian_) return (*hessian_)->residual_squares(target, coef);
  return residual_sums(data_, profile_, target, coef, false, pool_).squares;
}

std::unique_ptr<WorkingSet> ColumnProblem::working_set(Index target) const {
  return residual_set(data_, profile_, target, pool_);
}

ExtendedVector ColumnProblem::extended_correlation(Index target, const ExtendedVector& coef) const {
  const ExtendedColumns columns = extended_columns();
  ExtendedVector residuals = columns.target(target);
  for (Index j = 0; j < coef.size(); ++j) {
    if (coef.high[j] != 0) residuals.add(-coef[j], columns.feature(j));
  }
  return columns.correlate(std::move(residuals), Precision::extended);
}

Symmetric ColumnProblem::extended_products(std::span<const Index> columns) const {
  const Index count = std::ssize(columns);
  require_memory(2 * static_cast<double>(count) * static_cast<double>(data_.rows() + count),
                 text("Refining ", count, " coefficients of nearly collinear columns"),
                 "Raise alpha, or standardize the columns");
  const ExtendedColumns source = extended_columns();
  std::vector<ExtendedVector> copies;
  Symmetric products(count);
  for (Index a = 0; a < count; ++a) {
    copies.push_back(source.feature(columns[a]));
    for (Index b = 0; b <= a; ++b) products.set(a, b, dot(copies[a], copies[b]));
    pool_.poll();
  }
  return products;
}

bool ColumnProblem::has_inverse(Index steps) const {
  // The analysis costs as much as so many steps for each entry of a row.
  constexpr Index kStepsPerEntry = 25;
  const bool has_stalled = steps * data_.rows() > kStepsPerEntry * data_.x().cells();
  if (has_stalled && !std::exchange(analysed_, true))
    factor_ = analyse_normal_equations(data_, profile_, fit_intercept_, pool_);
  return factor_.has_value();
}

Problem::Inverse ColumnProblem::inverse(const Array& ridge) const {
  if (!factor_) return {};
  Array diagonal = ridge;
  diagonal.push_back(0);
  factor_->factor(diagonal, kEpsilon, pool_);
  return [&factor = *factor_](Array& vector) {
    vector.push_back(0);
    factor.solve(vector);
    vector.pop_back();
  };
}

std::optional<Index> ColumnProblem::rank_of(std::span<const Index> columns) const {
  if (factor_) {
    Array diagonal(data_.features() + 1, kLargestSquare);  // which sets a column aside
    diagonal.back() = 0;
    for (const Index j : columns) diagonal[j] = 0;
    const std::vector<double> pivots = factor_->factor(diagonal, kDependentPivot, pool_);
    const auto count = [&](double least) {
      return std::ranges::count_if(pivots, [least](double pivot) { return pivot >= least; });
    };
    const Index others = data_.features() - std::ssize(columns) + (fit_intercept_ ? 1 : 0);
    if (count(kDependentPivot) == count(kIndependentPivot)) return count(kDependentPivot) - others;
  }
  const auto size = static_cast<double>(columns.size());
  const double cells =
      static_cast<double>(data_.x().cells()) / static_cast<double>(data_.features());
  const double product = data_.x().sparse() != nullptr ? 5 + cells : tuning::kMultiplyAdd * cells;
  if (size * size * product / 2 + size * tuning::triangular_solves_time(size) / 6 >
      tuning::kRankBudget)
    return std::nullopt;
  return numerical_rank(subproblem_of(*this, {}, columns), profile_.rows - (fit_intercept_ ? 1 : 0),
                        pool_);
}

/// Dense data spends its time in the KKT check, which is as fast for four alphas as for one. Sparse
/// data checks two at once. It spends as long in the working set, which is serial, so two solvers
/// run; and so does dense data that stays in cache, unless it is too small to pay for a thread.
CoordinateProblem::Schedule ColumnProblem::schedule() const {
  if (data_.x().sparse() != nullptr) return {2, 2};
  constexpr Interval kCellsForTwoSolvers{2e5, 2e6};
  return {4, kCellsForTwoSolvers.surrounds(static_cast<double>(data_.x().cells())) ? 2 : 1};
}

}  // namespace gramfit::detail

#include "fit/domain.hpp"

#include <algorithm>
#include <cmath>

#include "data/matrix.hpp"
#include "moments/components.hpp"
#include "penalty/penalty.hpp"
#include "problem/model_moments.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

/// The features so small that rounding in a calculation on the largest could have made them.
std::vector<Index> tiny_columns(const MomentsData& sums) {
  double largest = 0;
  for (Index j = 0; j < sums.features(); ++j) largest = std::max(largest, sums.xx(j, j).high);
  std::vector<Index> found;
  for (Index j = 0; j < sums.features(); ++j) {
    const double fraction = sums.epsilon[j] > kEpsilon ? 1e-6 : 1e-10;
    const double squares = sums.xx(j, j).high;
    const double total = sums.weight.high * sums.mean.high[j];
    const double about_zero = squares + total * sums.mean.high[j];
    const bool indicator = std::abs(about_zero - total) <= 1e-9 * total;
    if (about_zero < fraction * fraction * largest && !indicator && sums.epsilon[j] != kExact) {
      found.push_back(j);
    }
  }
  return found;
}

void refuse_beyond_limit(const Matrix& x, const Domain::Faint& faint) {
  require(faint.column >= 0 && faint.column < x.cols(), Subject{"X"}, "has no column ",
          faint.column);
  Array cells(padded(x.rows()));
  x.read_columns({0, x.rows()}, {faint.column, faint.column + 1}, nullptr, cells.data(), 0);
  for (Index i = 0; i < x.rows(); ++i) {
    if (!(std::abs(cells[i]) > faint.limit)) continue;
    refuse_value(BadValue::Argument::x, i, faint.column, text(cells[i]),
                 "In the fit that column was far smaller and had no clear effect, as if it were "
                 "rounding noise. Fit without it; after PCA, keep fewer components");
  }
}

}  // namespace

void find_faint_columns(Fit& fit, const Options& options, ThreadPool& pool) {
  if (!fit.moments) return;
  const MomentsData& sums = *fit.moments->sums();
  std::vector<Index> columns = tiny_columns(sums);
  std::erase_if(columns, [&](Index j) {  // a penalty may have made it harmless
    return std::ranges::all_of(fit.targets, [&](const Solution& model) {
      return model.coef[j] * sums.xx(j, j).high * model.coef[j] <= 1e-20 * model.tss;
    });
  });
  if (columns.empty()) return;

  const ModelMoments seen(sums, options.fit_intercept);
  const auto factor = seen.factor(options.penalty, pool);
  const auto rows = static_cast<double>(fit.rows);
  for (const Index j : columns) {
    ExtendedVector unit(sums.features());
    unit.set(j, 1.0);
    const double spread = std::sqrt(factor->solve(unit).high[j]);
    const auto significant = [&](const Solution& model) {
      const double freedom = std::max(rows - static_cast<double>(model.rank) - 1, 1.0);
      return std::abs(model.coef[j]) > kCriticalT * spread * std::sqrt(model.rss / freedom);
    };
    if (std::ranges::any_of(fit.targets, significant)) continue;
    // No fitted row of the mean weight is more than sqrt(rows) deviations out.
    const double deviation = std::sqrt(sums.xx(j, j).high / sums.weight.high);
    const double limit =
        std::abs(sums.mean.high[j]) + std::max(4 * std::sqrt(rows), 100.0) * deviation;
    (fit.domain ? *fit.domain : fit.domain.emplace()).faint.push_back({j, limit});
  }
}

}  // namespace detail

std::vector<Index> undetermined_rows(const MatrixView& x, const Domain& domain,
                                     const Execution& execution) {
  const auto matrix = detail::Matrix::of(x);
  for (const Domain::Faint& faint : domain.faint) detail::refuse_beyond_limit(*matrix, faint);
  if (domain.factors.empty()) return {};
  std::vector<double> values(x.rows());
  predict(x, Predictor{domain.factors, {&domain.offset, 1}, {&domain.correction, 1}}, values,
          execution);
  // Small integers are multiplied in double, and large ones exactly.
  const std::vector<double> epsilon = matrix->epsilon();
  double coarsest =
      matrix->has_integers_beyond(detail::kLargeBits, {0, x.rows()}) ? 0 : detail::kEpsilon;
  for (Index j = 0; j < x.cols(); ++j) {
    if (domain.factors[j] != 0) coarsest = std::max(coarsest, epsilon[j]);
  }
  std::vector<Index> rows;
  for (Index i = 0; i < x.rows(); ++i) {
    if (std::abs(values[i]) > domain.tolerance + 2 * coarsest * domain.size) rows.push_back(i);
  }
  return rows;
}

}  // namespace gramfit

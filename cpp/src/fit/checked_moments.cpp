#include "fit/checked_moments.hpp"

#include <algorithm>

#include "fit/pilot.hpp"
#include "fit/plan.hpp"
#include "fit/precision.hpp"
#include "gramfit/baselines.hpp"
#include "linalg/double_factor.hpp"
#include "moments/levels.hpp"
#include "moments/second_pass.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {
namespace {

/// Below this share the residuals are only the data's own rounding, and have no digits to keep.
constexpr double kRoundingFraction = 1e-26;

double residual_fraction(const MomentsData& sums, Index target, const ExtendedVector& coef) {
  const double terms = sums.yy.high[target] + sums.squared_terms(coef.high);
  return terms > 0 ? sums.residual_squares(target, coef).high / terms : 1;
}

/// Whether the solve has shown that no residuals need to be restored.
bool has_large_residuals(const MomentsData& sums, const Coefficients& solved, bool fit_intercept) {
  for (Index t = 0; !fit_intercept && t < std::ssize(solved.rss); ++t) {
    const double mean = (sums.target_mean(t) - dot(solved.of_targets[t], sums.mean)).high;
    const double terms = sums.yy.high[t] + sums.squared_terms(solved.of_targets[t].high);
    if (solved.rss[t] - sums.weight.high * mean * mean <
        kLeastResidualFraction * terms + 1e-9 * solved.rss[t])
      return false;
  }
  return !solved.rss.empty();
}

}  // namespace

bool is_nearly_exact(const MomentsData& sums, const Fit& fit) {
  for (Index t = 0; t < sums.targets(); ++t) {
    const Solution& model = fit.targets[t];
    const double terms = sums.yy.high[t] + sums.squared_terms(model.coef);
    if (model.rss < kLeastResidualFraction * terms) return true;
  }
  return false;
}

bool restore_residuals(const Dataset& data, Range rows, std::span<const ExtendedVector> coefs,
                       MomentsData& sums, ThreadPool& pool) {
  std::vector<ExtendedVector> rounded;
  bool needed = false;
  for (Index t = 0; t < sums.targets(); ++t) {
    rounded.emplace_back(coefs[t].high);
    needed = needed || residual_fraction(sums, t, rounded[t]) < kLeastResidualFraction;
  }
  if (!needed) return true;
  const std::vector<double> squares = residual_squares(data, rows, sums, rounded, pool);
  bool restored = true;
  for (Index t = 0; t < sums.targets(); ++t) {
    sums.yy.set(t, sums.yy[t] - sums.residual_squares(t, rounded[t]) + squares[t]);
    const double fraction = residual_fraction(sums, t, rounded[t]);
    restored = restored && (fraction <= kRoundingFraction || fraction >= kEpsilon);
  }
  return restored;
}

Attempt<CheckedMoments> checked_moments(const Dataset& data, Range rows, Precision precision,
                                        const Options& options, ThreadPool& pool, double floor) {
  if (precision == Precision::extended)
    return {{std::make_shared<MomentsData>(accumulate(data, rows, precision, pool)), {}}, 0};
  const Index most = affordable_directions(data) - data.targets();
  if (most < 0) floor = Factor::kLeastEigenvalue;
  if (!options.precision &&
      pilot_needs_extended(data, rows, options, floor, std::max<Index>(most, 0), pool))
    return {};
  const auto sums = std::make_shared<MomentsData>(accumulate(data, rows, precision, pool));
  if (sums->rows == 0) return {{sums, std::nullopt}, 0};

  const ModelMoments model(*sums, options.fit_intercept);
  const auto with_residuals = [&](Coefficients solved) -> Attempt<CheckedMoments> {
    if (!has_large_residuals(*sums, solved, options.fit_intercept)) solved.rss.clear();
    const bool restored =
        !solved.rss.empty() || restore_residuals(data, rows, solved.of_targets, *sums, pool);
    if (!restored && !is_penalised(options.penalty)) return {};
    return {{sums, std::move(solved)}, 0};
  };
  if (options.solver == Solver::summation) return with_residuals(solve_by_summation(model));
  DoubleFactor factor(model.system(options.penalty));
  if (!factor.factor_semidefinite(pool)) return {};
  if (factor.least_eigenvalue() > Factor::kLeastEigenvalue)
    return with_residuals(solve_normal_equations(model, factor, options.penalty, pool));

  const auto solve_corrected = [&] {
    // Without an intercept, the factor refers to a copy of the sums that is now out of date.
    if (options.fit_intercept && factor.is_regular())
      return solve_normal_equations(model, factor, options.penalty, pool);
    const ModelMoments corrected(*sums, options.fit_intercept);
    const auto exact = corrected.factor(options.penalty, pool, data.targets());
    return solve_normal_equations(corrected, *exact, options.penalty, pool);
  };
  std::vector<Relation> relations = suspected_relations(*sums, factor);
  std::erase_if(relations, [&](const Relation& each) { return !holds(each, data, rows, pool); });
  const std::vector<Array> known = factors_of(relations);
  if (!known.empty() && factor.weak_directions(Factor::kLeastEigenvalue, 0, known)) {
    correct_moments(data, rows, relations, {}, {}, *sums, pool);
    return with_residuals(solve_corrected());
  }
  const auto directions = most < 0 ? std::nullopt : factor.weak_directions(floor, most, known);
  if (!directions || data.has_integers_beyond(kDoubleBits, rows)) return {};
  std::vector<Array> coefs;
  for (const ExtendedVector& cross : model->xy) coefs.push_back(factor.solve_roughly(cross).high);
  correct_moments(data, rows, relations, *directions, coefs, *sums, pool);
  return {{sums, solve_corrected()}, 0};
}

std::shared_ptr<const MomentsData> accurate_moments(const Dataset& data, Range rows,
                                                    ThreadPool& pool) {
  const auto attempt = [&](const Plan& plan, bool /*is_last*/) {
    return checked_moments(data, rows, plan.precision, {}, pool, Factor::kLeastEigenvalue);
  };
  return first_accurate(plans_for_moments(data, rows), attempt).sums;
}

Moments moments_by_baselines(const Dataset& data, std::span<const Category> categories,
                             ThreadPool& pool) {
  const MatrixView& x = *data.x().dense();
  std::vector<DenseView> blocks = x.blocks();
  std::vector<std::pair<Index, Index>> runs;
  std::vector<Index> positions;
  for (Index b = 0; DenseView& block : blocks) {
    const Index first = x.offsets()[b++];
    const bool whole = block.element == Element::indicator && block.cols > 1 &&
                       std::ranges::any_of(categories, [&](const Category& each) {
                         return each.begin == first && each.end == first + block.cols;
                       });
    for (Index j = whole ? 1 : 0; j < block.cols; ++j) positions.push_back(first + j);
    if (!whole) continue;
    block = slice(block, {0, block.rows}, {1, block.cols});
    runs.emplace_back(first - std::ssize(runs), block.cols);
  }
  const Dataset reduced(data, Matrix::of(MatrixView(blocks)));
  const auto read = [&] { return accurate_moments(reduced, {0, data.rows()}, pool); };
  return with_baselines(Moments(with_columns_at(positions, read)), runs);
}

}  // namespace gramfit::detail

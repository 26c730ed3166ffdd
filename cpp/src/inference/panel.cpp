#include "gramfit/panel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "data/computed.hpp"
#include "data/rounding.hpp"
#include "effects/connections.hpp"
#include "effects/rank.hpp"
#include "effects/recovery.hpp"
#include "fit/checked_moments.hpp"
#include "fit/precision.hpp"
#include "gramfit/metrics.hpp"
#include "inference/instruments.hpp"
#include "inference/sandwich.hpp"
#include "problem/relations.hpp"

namespace gramfit {
namespace detail {
namespace {

void validate(const Dataset& data, const PanelModel& model, const ErrorModel& errors) {
  require(data.targets() == 1, Subject{"y"}, "has ", data.targets(), " columns",
          Remedy{"Fit one target at a time"});
  require(model.endogenous >= 0 && model.instruments >= 0 &&
              model.instruments <= data.features() - model.endogenous,
          Subject{"X"}, "has ", data.features(), " columns, which cannot hold ", model.endogenous,
          " endogenous regressors and ", model.instruments, " instruments");
  require(model.instruments >= model.endogenous,
          "there are too few instruments: ", model.instruments, " for ", model.endogenous,
          " endogenous regressors", Remedy{"Give at least one for each"});
  require(model.endogenous > 0 || model.instruments == 0,
          "there are instruments, but no endogenous regressor", Remedy{"Leave them out"});
  if (errors.covariance == Covariance::hc2 || errors.covariance == Covariance::hc3) {
    refuse(Subject{"cov"}, "is ", errors.covariance == Covariance::hc2 ? "HC2" : "HC3",
           ", which needs leverages that a fit with fixed effects or instruments does not have",
           Remedy{"Choose HC1, or cluster the errors"});
  }
}

/// The regressions that one set of moments gives.
struct Solved {
  Plan plan;
  /// Net of any effects, and the regression of y on all of its X.
  Dataset data;
  std::shared_ptr<const Regression> whole;
  std::optional<TwoStages> stages;
  /// The one whose coefficients are wanted.
  Stage last;
};

/// The greatest relative error that a projection leaves in a stage's coordinates and residuals. It
/// passes into the robust errors and the effects as it is, and into all else squared.
double error_in(const Stage& stage, const Projection& projection) {
  const auto total = [&](const ExtendedVector& factors, double Projection::Column::* part) {
    double sum = 0;
    for (Index j = 0; j < factors.size(); ++j) {
      const Projection::Column& column = projection.column(j);
      if (!column.is_absorbed()) sum = std::hypot(sum, factors.high[j] * (column.*part));
    }
    return sum;
  };
  double worst = 0;
  for (Index i = 0; i < stage.basis.size(); ++i) {
    // Even moments in double-double lose the square of what cancels.
    const double cancelled = total(stage.basis[i], &Projection::Column::length);
    worst = std::max({worst, total(stage.basis[i], &Projection::Column::error),
                      std::pow(kEpsilon * cancelled, 2)});
  }
  for (Index t = 0; t < std::ssize(stage.residuals); ++t) {
    if (stage.model->is_exact(t)) continue;
    worst = std::max(worst, total(stage.residuals[t][0], &Projection::Column::error) /
                                std::sqrt(stage.model->rss[t]));
  }
  return worst;
}

/// Each plan takes the projection further: to ten digits, to the limit of double precision, and in
/// double-double.
Solved solve(const Dataset& data, const PanelModel& model, Projection* projection,
             ThreadPool& pool) {
  static constexpr Plan kFast{.solver = Solver::cholesky};
  static constexpr Plan kExact{.solver = Solver::cholesky, .precision = Precision::extended};
  static constexpr std::array kPlans{kFast, kExact, kExact};
  const bool intercept = model.fit_intercept && projection == nullptr;
  return first_accurate(kPlans, [&](const Plan& plan, bool is_last) {
    Attempt<Solved> attempt{{plan, data}};
    Solved& solved = attempt.answer;
    std::vector<double> rounding;
    if (projection != nullptr) {
      const double tolerance = plan == kFast ? 1e-10 : is_last ? 1e-24 : 1e-15;
      projection->refine(tolerance, is_last ? Precision::extended : Precision::standard);
      solved.data = projection->residuals();
      for (Index j = 0; j <= data.features(); ++j)
        rounding.push_back(projection->column(j).rounding);
    }
    const auto moments = checked_moments(solved.data, {0, data.rows()}, plan.precision,
                                         {.fit_intercept = intercept}, pool);
    if (!is_accepted(moments.error)) return attempt;
    solved.whole = std::make_shared<Regression>(moments.answer.sums, intercept, pool, rounding);
    if (model.endogenous > 0) {
      solved.stages.emplace(solved.whole, model.endogenous, model.instruments, pool);
    }
    solved.last = solved.stages ? solved.stages->second() : Stage::of(solved.whole);
    attempt.error = 0;
    if (projection == nullptr) return attempt;
    attempt.error = std::max(error_in(solved.last, *projection),
                             solved.stages ? error_in(solved.stages->first(), *projection) : 0);
    require(is_accepted(attempt.error) || !is_last,
            "the fit cannot be made accurate: net of the fixed effects the columns are too nearly "
            "collinear, or the levels are too weakly connected",
            Remedy{"Centre a column before taking its powers, or leave out a column or a factor"});
    return attempt;
  });
}

/// The parameters of the factors that lie within the clusters, apart from a constant.
Index nested_levels(const Design& design, Index rank, const Dependence& dependence,
                    ThreadPool& pool) {
  if (dependence.covariance != Covariance::cluster) return 0;
  std::vector<Index> nested;
  for (Index f = 0; f < design.factors(); ++f) {
    const auto contains = [&](const Clusters& way) { return is_nested(design, f, way.codes); };
    if (std::ranges::any_of(dependence.clusters, contains)) nested.push_back(f);
  }
  if (nested.empty()) return 0;
  if (std::ssize(nested) == design.factors()) return rank - 1;
  return indicator_rank(design, std::move(nested), {}, pool) - 1;
}

/// Makes the summary's figures those of y itself, whose sum of squares is `total`.
void complete(Summary& s, double total, bool has_effects) {
  for (Index j = 0; j < std::ssize(s.coef); ++j) {
    const Obstacle obstacle = s.obstacles[j];
    if (obstacle == Obstacle::collinear || obstacle == Obstacle::constant) s.coef[j] = kNaN;
  }
  s.centred = s.centred || has_effects;
  s.tss = total;
  s.ess = total - s.rss;
  s.r2 = total > 0 ? s.ess / total : 1;
  s.adjusted_r2 = adjusted_r2(s.r2, s.rows - (s.centred ? 1 : 0), s.df_resid);
}

/// The first so many columns of X, alone.
Dataset with_first_columns(const Dataset& data, Index count) {
  const auto read = [data](Range rows, Range cols, const MutableVectors& out) {
    data.x().read_columns(rows, cols, nullptr, out.high, out.stride);
  };
  return {data, std::make_shared<ComputedMatrix>(data.rows(), count, Precision::standard, read)};
}

/// The combinations of a regression's columns that are zero in every row.
std::vector<Array> dependences_of(const Regression& model, bool with_constants) {
  const Index p = model.sums->features();
  std::vector<Array> each;
  for (Index d = 0; d < model.dependences.size(); ++d) {
    each.emplace_back(model.dependences[d].high).resize(p);
  }
  for (Index j = 0; j < p && with_constants; ++j) {
    if (model.obstacle_of(j) == Obstacle::constant) each.emplace_back(p)[j] = 1;
  }
  return each;
}

/// Fills in all that concerns the factors, and returns the rank of their indicators.
Index describe_effects(const Design& design, const Dataset& data, const Projection& projection,
                       const Regression& least_squares, PanelFit& fit, ThreadPool& pool) {
  const Recovery recovery(design, data, projection, pool);
  std::vector<double> residual(data.features() + 1);
  std::ranges::transform(fit.coef, residual.begin(), std::negate{});
  residual.back() = 1;
  const std::vector<double> effects = recovery.effects(residual);
  Index connected_rank = 1;
  for (Index f = 0; f < design.factors(); ++f) {
    const Range levels = design.levels_of(f);
    fit.factors.push_back({{effects.begin() + levels.begin, effects.begin() + levels.end},
                           design.observed_levels(f)});
    connected_rank += fit.factors.back().levels - 1;
  }
  fit.domain = recovery.domain(dependences_of(least_squares, true), std::ssize(fit.coef));
  for (Index j = 0; j < std::ssize(fit.coef); ++j) {
    fit.constant_within[j] = recovery.constant_within(j);
  }
  fit.singletons = std::ssize(design.singletons());
  if (!recovery.is_connected()) {
    const Index rank = indicator_rank(design, {design.order().begin(), design.order().end()},
                                      recovery.null_effects(), pool);
    fit.redundant = std::max<Index>(connected_rank - rank, 1);
  }
  return connected_rank - fit.redundant;
}

}  // namespace
}  // namespace detail

PanelFit fit_panel(const Data& data, const PanelModel& model, const ErrorModel& errors,
                   const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  const Dataset dataset(data);
  validate(dataset, model, errors);
  std::optional<Design> design;
  std::optional<Projection> projection;
  if (!model.factors.empty()) {
    design.emplace(model.factors, dataset, pool);
    require(design->observations() > 0,
            "every row is a singleton, alone in some level of the fixed effects, so they leave "
            "nothing to fit",
            Remedy{"Leave out a factor whose levels do not repeat"});
    projection.emplace(*design, dataset, pool);
  }
  const Solved solved = solve(dataset, model, projection ? &*projection : nullptr, pool);
  const Dependence dependence(errors, solved.data, pool);
  const Regression& last = *solved.last.model;
  const Regression& least_squares = solved.stages ? solved.stages->least_squares() : last;

  PanelFit fit;
  fit.coef = last.coefs[0].rounded();
  fit.plan = solved.plan;
  fit.constant_within.assign(fit.coef.size(), -1);
  const double net_total = least_squares.summary(0).tss;
  double total = net_total;
  Absorbed absorbed;
  if (design && projection) {
    const Index rank = describe_effects(*design, dataset, *projection, least_squares, fit, pool);
    absorbed = {rank, nested_levels(*design, rank, dependence, pool)};
    const Projection::Column& y = projection->column(dataset.features());
    total = y.spread > y.rounding ? std::max(y.spread * y.spread, net_total) : 0;
  } else {
    if (last.intercept) fit.intercept = last.coefficients(0).high[0];
    if (least_squares.rank() < std::ssize(fit.coef)) {
      fit.domain = domain_of(least_squares.sums.statistics(), dependences_of(least_squares, false));
    }
  }

  const Index exogenous = std::ssize(fit.coef) - model.endogenous;
  const Dataset controls = with_first_columns(solved.data, design ? 0 : exogenous);
  const auto summarise = [&](const Stage& stage, Index target, Absorbed taken_out) {
    const RegressionRows rows =
        rows_of(*solved.whole, stage.basis, stage.residuals[target], solved.data, pool);
    return robust_summary(stage.model, target, rows, controls, dependence, taken_out, pool);
  };
  Summary& summary = fit.summary = summarise(solved.last, 0, absorbed);
  if (design && net_total > 0) {
    fit.within_r2 = solved.stages ? 1 - summary.rss / net_total : summary.r2;
  }
  complete(summary, total, design.has_value());
  if (!solved.stages) return fit;

  summary.log_likelihood = summary.aic = summary.bic = kNaN;
  // Controls that are net of effects cannot be indicators, so the tests need nothing more of them.
  const Stage first = design ? solved.stages->first_net_of_controls() : solved.stages->first();
  Absorbed with_controls = absorbed;
  with_controls.parameters += solved.stages->first().model->rank() - first.model->rank();
  Hypothesis irrelevant{.zero = std::vector<Index>(model.instruments)};
  std::iota(irrelevant.zero.begin(), irrelevant.zero.end(),
            std::ssize(first.model->obstacles) - model.instruments);
  for (Index d = 0; d < model.endogenous; ++d) {
    fit.first_stage.push_back(
        summarise(first, d, with_controls).estimates.test(irrelevant, execution));
  }
  fit.sargan = solved.stages->sargan(absorbed.parameters);
  fit.sargan_df = solved.stages->overidentifying();
  fit.wu_hausman = solved.stages->wu_hausman(absorbed.parameters);
  return fit;
}

}  // namespace gramfit

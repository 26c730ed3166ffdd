#include "gramfit/panel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "data/computed.hpp"
#include "effects/connections.hpp"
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
  std::optional<Dataset> data;
  std::shared_ptr<const Regression> whole;
  std::optional<TwoStages> stages;
  /// The one whose coefficients are wanted.
  Stage last;
};

/// The greatest relative error that a projection leaves in a stage's coordinates and residuals. It
/// passes into the robust errors and the effects as it is, and into all else squared.
double error_in(const Stage& stage, const Projection& projection) {
  const auto error = [&](const ExtendedVector& factors) {
    double total = 0;
    for (Index j = 0; j < factors.size(); ++j) {
      const Projection::Column& column = projection.column(j);
      if (!column.is_absorbed()) total = std::hypot(total, factors.high[j] * column.error);
    }
    return total;
  };
  double worst = 0;
  for (Index i = 0; i < stage.basis.size(); ++i) worst = std::max(worst, error(stage.basis[i]));
  for (Index t = 0; t < std::ssize(stage.residuals); ++t) {
    if (stage.model->is_exact(t)) continue;
    worst = std::max(worst, error(stage.residuals[t][0]) / std::sqrt(stage.model->rss[t]));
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
    const auto moments = checked_moments(*solved.data, {0, data.rows()}, plan.precision,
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
            "the fixed effects cannot be absorbed accurately: their levels are too weakly "
            "connected, or they nearly explain some combination of the columns",
            Remedy{"Leave out a factor, or any rows of negligible weight"});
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
  return std::min(rank_by_components(design, nested, pool), rank) - 1;
}

/// Summarises a fit under any covariance.
struct Summariser {
  [[nodiscard]] Summary of(const Stage& stage, Index target, const Dependence& dependence) const {
    const Dataset& data = *solved.data;
    const auto read = [&](Range rows, Range cols, const MutableVectors& out) {
      data.x().read_columns(rows, cols, nullptr, out.high, out.stride);
    };
    const Dataset controls(data, std::make_shared<ComputedMatrix>(data.rows(), exogenous(),
                                                                  Precision::standard, read));
    const RegressionRows rows =
        rows_of(*solved.whole, stage.basis, stage.residuals[target], data, pool);
    return robust_summary(stage.model, target, rows, controls, dependence, absorbed, pool);
  }

  [[nodiscard]] Index exogenous() const {
    return solved.data->features() - model.endogenous - model.instruments;
  }

  [[nodiscard]] PanelSummary under(const Dependence& dependence) const {
    PanelSummary result{of(solved.last, 0, dependence)};
    Summary& s = result.summary;
    for (Index j = 0; j < std::ssize(s.coef); ++j) {
      if (s.obstacles[j] == Obstacle::collinear || s.obstacles[j] == Obstacle::constant) {
        s.coef[j] = kNaN;
      }
    }
    s.centred = s.centred || absorbed.parameters > 0;
    s.tss = total;
    s.ess = total - s.rss;
    s.r2 = total > 0 ? s.ess / total : 1;
    s.adjusted_r2 = adjusted_r2(s.r2, s.rows - (s.centred ? 1 : 0), s.df_resid);
    if (!solved.stages) return result;

    s.log_likelihood = s.aic = s.bic = kNaN;
    Hypothesis irrelevant{.zero = std::vector<Index>(model.instruments)};
    std::iota(irrelevant.zero.begin(), irrelevant.zero.end(),
              exogenous() + (solved.whole->intercept ? 1 : 0));
    for (Index d = 0; d < model.endogenous; ++d) {
      const Summary first = of(solved.stages->first(), d, dependence);
      result.first_stage.push_back(first.estimates.test(irrelevant, execution));
    }
    return result;
  }

  const Solved& solved;
  const PanelModel& model;
  Absorbed absorbed;
  /// y's sum of squares, before any effects are taken out.
  double total;
  ThreadPool& pool;
  const Execution& execution;
};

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
    const Index rank = std::min(rank_by_components(design, design.order(), pool),
                                projection.system().rank().value_or(connected_rank));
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
    design.emplace(model.factors, dataset, Singletons::leave_out, pool);
    require(design->observations() > 0,
            "every row is a singleton, alone in some level of the fixed effects, so they leave "
            "nothing to fit",
            Remedy{"Leave out a factor whose levels do not repeat"});
    projection.emplace(*design, dataset, std::span<const double>(), pool);
  }
  const Solved solved = solve(dataset, model, projection ? &*projection : nullptr, pool);
  const Dependence dependence(errors, *solved.data, pool);
  const Regression& last = *solved.last.model;
  const Regression& least_squares = solved.stages ? solved.stages->least_squares() : last;

  PanelFit fit{.coef = last.coefs[0].rounded(), .plan = solved.plan};
  fit.constant_within.assign(fit.coef.size(), -1);
  const double net_total = least_squares.summary(0).tss;
  Summariser summariser{solved, model, {}, net_total, pool, execution};
  if (design) {
    const Index rank = describe_effects(*design, dataset, *projection, least_squares, fit, pool);
    summariser.absorbed = {rank, nested_levels(*design, rank, dependence, pool)};
    const Projection::Column& y = projection->column(dataset.features());
    summariser.total = y.spread > y.rounding ? std::max(y.spread * y.spread, net_total) : 0;
    if (net_total > 0)
      fit.within_r2 = solved.stages ? 1 - last.rss[0] / net_total : last.summary(0).r2;
  } else {
    if (last.intercept) fit.intercept = last.coefficients(0).high[0];
    if (least_squares.rank() < std::ssize(fit.coef)) {
      fit.domain = domain_of(least_squares.sums.statistics(), dependences_of(least_squares, false));
    }
  }
  fit.chosen = summariser.under(dependence);
  fit.classical = errors.covariance == Covariance::classical
                      ? fit.chosen
                      : summariser.under(Dependence({}, dataset.rows(), {}, pool));
  if (solved.stages) {
    fit.sargan = solved.stages->sargan(summariser.absorbed.parameters);
    fit.sargan_df = solved.stages->overidentifying();
    fit.wu_hausman = solved.stages->wu_hausman(summariser.absorbed.parameters);
  }
  return fit;
}

}  // namespace gramfit

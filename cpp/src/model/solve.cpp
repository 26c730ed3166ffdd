#include "model/solve.hpp"

#include <algorithm>
#include <cmath>

#include "descent/column_view.hpp"
#include "descent/conjugate_gradient.hpp"
#include "descent/coordinate_descent.hpp"
#include "descent/gradient_descent.hpp"
#include "descent/moments_view.hpp"
#include "descent/pass_view.hpp"
#include "descent/sharpen.hpp"
#include "descent/tall_view.hpp"
#include "direct/dual.hpp"
#include "direct/ladder.hpp"
#include "model/domain.hpp"
#include "model/objective.hpp"
#include "model/scores.hpp"
#include "moments/accumulate.hpp"
#include "moments/sparse_gram.hpp"

namespace gramfit::detail {
namespace {

/// Up to this many columns the moments are cheap for any number of rows.
constexpr Index kFewColumns = 100;

/// Rough times in nanoseconds. They depend on the data's shape alone, and so does every choice.
struct Costs {
  explicit Costs(const Dataset& data) {
    const auto n = static_cast<double>(data.rows());
    const auto p = static_cast<double>(data.features());
    const auto cells = static_cast<double>(data.x().cells());
    pass = data.x().sparse() != nullptr ? cells + 2 * (n + p) : 0.16 * cells;
    moments = 8 * p * p + (suits_sparse_gram(data) ? std::pow(cells + 3 * n, 2) / (2 * n)
                                                   : n * p * (p + 32) / 200);
    const double order = std::min(n, p);
    direct = std::pow(order, 3) / 200 + (p <= n ? moments : n * n * (8 + p / 200) + n * p);
    fits = fits_in_memory(6 * order * order);
  }

  double pass;
  double moments;
  double direct;
  bool fits;
};

bool is_wide(const Dataset& data) { return data.features() > std::max(data.rows(), kFewColumns); }

Solver resolved(const Options& options) {
  if (options.solver != Solver::automatic) return options.solver;
  return is_smooth(options.penalty) ? Solver::cholesky : Solver::coordinate_descent;
}

bool is_direct(Solver solver) { return solver == Solver::cholesky || solver == Solver::summation; }

/// `centred_view` gives a view of the data with an intercept, should the fit have no moments.
template <class MakeView>
Fit finished(Fit fit, const Options& options, const MakeView& centred_view, Team& team) {
  if (!options.fit_intercept && fit.moments) {
    centre_totals(fit, MomentsView(*fit.moments->sums(), true, team), options, team);
  } else if (!options.fit_intercept) {
    centre_totals(fit, centred_view(), options, team);
  }
  set_scores(fit, options.fit_intercept);
  find_faint_columns(fit, options, team);
  return fit;
}

Fit solve_directly(Measurement measured, const Options& options, Team& team) {
  require_observations(measured.sums->rows);
  const ModelSums sums(*measured.sums, options.fit_intercept);
  auto& solved = measured.coefficients;
  if (!solved) solved = solve_normal_equations(sums, options, false, team);
  Fit fit = to_fit(sums, solved.value(), options);
  fit.moments = Moments(measured.sums);
  return fit;
}

Fit solve_directly(const Dataset& data, const Options& options, Team& team) {
  if (is_wide(data)) {
    if (auto fit = Dual(data, options, team).solve()) return *std::move(fit);
  }
  return solve_directly(measure(data, {0, data.rows()}, options, team), options, team);
}

Index columns_in_use(const Solution& model) {
  return std::ssize(model.coef) - std::ranges::count(model.coef, 0.0);
}

/// Whether a ridge, the same for every column, is too weak to show above rounding. Its solution is
/// then that of least norm, which descent finds only by giving collinear columns equal steps.
bool is_faint_ridge(const Penalty& penalty, const Statistics& statistics) {
  if (!is_penalised(penalty) || !is_smooth(penalty)) return false;
  if (penalty.standardize || !penalty.factors.empty()) return false;
  std::vector<double> squares;
  for (Index j = 0; j < statistics.features(); ++j) {
    if (!statistics.absent[j]) squares.push_back(statistics.squares[j]);
  }
  if (squares.empty()) return false;
  const auto typical = squares.begin() + std::ssize(squares) / 2;
  std::ranges::nth_element(squares, typical);
  return ridge_alpha(penalty, statistics.weight) < 1e-9 * *typical;
}

/// Gradient descent or conjugate gradients. If `provisional`, throws `Blurred` where a direct solve
/// could tell columns apart that these cannot.
Fit descend_together(const View& view, Solver solver, Options options, Team& team,
                     bool provisional = false) {
  const std::optional<double> rate = options.descent.learning_rate;
  std::optional<Dependence> dependence;
  if (is_least_squares(options.penalty)) {
    dependence = rate ? view.dependence() : find_dependence(view, options, team);
  }
  Fit fit{.rows = view.statistics().rows, .solver = solver};
  if (dependence) {
    if (provisional && dependence->doubtful) throw Blurred();
    fit.collinear = dependence->collinear;
    options.descent.tol *= dependence->caution;
    if (dependence->rank < view.statistics().features()) {
      fit.domain = domain_of(view.statistics(), dependence->combinations, dependence->slack);
    }
  }
  const std::vector<Index> alike = !rate && is_faint_ridge(options.penalty, view.statistics())
                                       ? find_dependence(view, options, team).collinear
                                       : fit.collinear;
  for (Index t = 0; t < view.statistics().targets(); ++t) {
    Solution& model = fit.targets.emplace_back(
        solver == Solver::conjugate_gradient ? conjugate_gradient(view, t, options, alike, team)
        : rate                               ? textbook_descent(view, t, options, *rate, team)
                                             : accelerated_descent(view, t, options, alike, team));
    model.rank = dependence ? dependence->rank : columns_in_use(model);
  }
  return fit;
}

/// Empty if coordinate descent would need more than `most_columns` at once.
std::optional<Fit> descend(const CoordinateView& view, const Options& options, Index most_columns,
                           Team& team) {
  Solver solver = resolved(options);
  // One coordinate at a time would not find the least norm among equally good solutions.
  if (solver == Solver::coordinate_descent && is_least_squares(options.penalty)) {
    solver = Solver::conjugate_gradient;
  }
  if (solver != Solver::coordinate_descent) return descend_together(view, solver, options, team);
  Fit fit{.rows = view.statistics().rows, .solver = solver};
  for (Index t = 0; t < view.statistics().targets(); ++t) {
    auto model = coordinate_descent(view, t, options, most_columns, team);
    if (!model) return std::nullopt;
    model->rank = columns_in_use(*model);
    fit.targets.push_back(*std::move(model));
  }
  return fit;
}

Fit descend(const std::shared_ptr<const Sums>& sums, bool provisional, const Options& options,
            Team& team) {
  require_observations(sums->rows);
  const MomentsView view(*sums, options.fit_intercept, team, provisional);
  Fit fit = descend(view, options, sums->features(), team).value();
  fit.moments = Moments(sums);
  return fit;
}

Fit descend(const Dataset& data, const Options& options, Precision precision, Team& team) {
  const bool by_coordinates = resolved(options) == Solver::coordinate_descent;
  const bool sparse_solution = by_coordinates && !is_smooth(options.penalty);
  const double passes =
      sparse_solution ? 5 : 2 * static_cast<double>(std::min<Index>(options.descent.max_iter, 50));
  const bool plain = precision == Precision::plain;
  if (plain && !prefers_moments(data, passes * static_cast<double>(data.targets()), team)) {
    // Once a good part of tall data's columns is in use, the moments are cheaper after all.
    const Index p = data.features();
    const bool tall = data.x().sparse() == nullptr && prefers_moments(data, 1e3, team);
    const Index most_columns = tall ? p / 2 : p;
    auto fit =
        tall && data.rows() > 2 * p
            ? descend(TallView(data, options.fit_intercept, team), options, most_columns, team)
            : descend(ColumnView(data, options.fit_intercept, team), options, most_columns, team);
    if (fit) return *std::move(fit);
  }
  const Range all{0, data.rows()};
  if (is_least_squares(options.penalty)) {
    return descend(measure(data, all, options, team).sums, plain, options, team);
  }
  const auto sums = std::make_shared<Sums>(accumulate(data, all, precision, team));
  Fit fit = descend(sums, plain, options, team);
  if (plain && is_nearly_exact(*sums, fit)) {
    std::vector<ExtendedVector> coefs;
    coefs.reserve(fit.targets.size());
    for (const Solution& model : fit.targets) coefs.emplace_back(model.coef);
    restore_residuals(data, all, coefs, *sums, team);
    const ModelSums restored(*sums, options.fit_intercept);
    for (Index t = 0; t < sums->targets(); ++t) {
      fit.targets[t].rss = restored.solution(t, coefs[t]).rss;
    }
  }
  return fit;
}

/// Large sparse least squares and ridge iterate, until a direct solve would have been cheaper.
std::optional<Fit> try_iterating(const Dataset& data, Options options, Team& team) {
  const Costs costs(data);
  const double steps = costs.direct / (2 * costs.pass * static_cast<double>(data.targets()));
  if (costs.fits && (costs.direct < 1e7 || steps < 30)) return std::nullopt;
  const Index asked = options.descent.max_iter;
  const bool limited = costs.fits && steps < static_cast<double>(asked);
  if (limited) options.descent.max_iter = static_cast<Index>(steps);
  Fit fit;
  try {
    fit = descend_together(ColumnView(data, options.fit_intercept, team),
                           Solver::conjugate_gradient, options, team, costs.fits);
  } catch (const Blurred&) {
    return std::nullopt;
  }
  const auto unfinished = [](const Solution& model) { return model.stop == Stop::max_iter; };
  if (limited && std::ranges::any_of(fit.targets, unfinished)) return std::nullopt;
  return fit;
}

Fit choose_and_solve(const Dataset& data, const Options& options, Team& team) {
  const Solver solver = resolved(options);
  if (is_direct(solver)) {
    if (options.solver == Solver::automatic && data.x().sparse() != nullptr) {
      if (auto fit = try_iterating(data, options, team)) return *std::move(fit);
    }
    return solve_directly(data, options, team);
  }
  return in_enough_precision(
      [&](Precision precision) { return descend(data, options, precision, team); });
}

}  // namespace

bool prefers_moments(const Dataset& data, double passes, Team& team) {
  if (data.features() <= kFewColumns) return true;
  const Costs costs(data);
  return !is_wide(data) && costs.moments < 500'000 + passes * costs.pass &&
         fits_in_memory(2 * accumulation_memory(data, Precision::plain, team));
}

Fit solve(const Dataset& data, const Options& options, Team& team) {
  const auto centred = [&] { return ColumnView(data, true, team); };
  return finished(choose_and_solve(data, options, team), options, centred, team);
}

Fit solve(const std::shared_ptr<const Sums>& sums, const Options& options, Team& team) {
  const auto centred = [&] { return MomentsView(*sums, true, team); };
  return finished(is_direct(resolved(options)) ? solve_directly({sums, std::nullopt}, options, team)
                                               : descend(sums, false, options, team),
                  options, centred, team);
}

Fit solve(const ChunkSource& source, const Options& options, Team& team) {
  const Solver solver = options.solver;
  require(solver == Solver::gradient_descent || solver == Solver::conjugate_gradient,
          "repeated passes need the solver 'gd' or 'cg'");
  const PassView view(source, options.fit_intercept, team);
  check_options(options, view.statistics().features());
  const auto centred = [&] { return PassView(source, true, team); };
  return finished(descend_together(view, solver, options, team), options, centred, team);
}

}  // namespace gramfit::detail

#include "fit/solve.hpp"

#include <algorithm>
#include <cmath>

#include "fit/domain.hpp"
#include "fit/precision.hpp"
#include "fit/scores.hpp"
#include "moments/accumulate.hpp"
#include "moments/sparse_gram.hpp"
#include "penalty/penalty.hpp"
#include "problem/chunk_problem.hpp"
#include "problem/column_problem.hpp"
#include "problem/moments_problem.hpp"
#include "problem/relations.hpp"
#include "problem/tall_problem.hpp"
#include "solvers/conjugate_gradient.hpp"
#include "solvers/coordinate_descent.hpp"
#include "solvers/dual.hpp"
#include "solvers/gradient_descent.hpp"
#include "solvers/refinement.hpp"
#include "support/errors.hpp"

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

/// `centred_problem` gives a problem of the data with an intercept, should the fit have no moments.
template <class MakeView>
Fit finished(Fit fit, const Options& options, const MakeView& centred_problem, ThreadPool& pool) {
  if (!options.fit_intercept && fit.moments) {
    centre_totals(fit, MomentsProblem(*fit.moments->sums(), true, pool), options, pool);
  } else if (!options.fit_intercept) {
    centre_totals(fit, centred_problem(), options, pool);
  }
  set_scores(fit, options.fit_intercept);
  find_faint_columns(fit, options, pool);
  return fit;
}

Fit solve_directly(Measurement measured, const Options& options, ThreadPool& pool) {
  require_observations(measured.sums->rows);
  const ModelMoments sums(*measured.sums, options.fit_intercept);
  auto& solved = measured.coefficients;
  if (!solved) solved = solve_normal_equations(sums, options, false, pool);
  Fit fit = to_fit(sums, solved.value(), options);
  fit.moments = Moments(measured.sums);
  return fit;
}

Fit solve_directly(const Dataset& data, const Options& options, ThreadPool& pool) {
  if (is_wide(data)) {
    if (auto fit = Dual(data, options, pool).solve()) return *std::move(fit);
  }
  return solve_directly(measure(data, {0, data.rows()}, options, pool), options, pool);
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
    if (!statistics.constant[j]) squares.push_back(statistics.squares[j]);
  }
  if (squares.empty()) return false;
  const auto typical = squares.begin() + std::ssize(squares) / 2;
  std::ranges::nth_element(squares, typical);
  return ridge_alpha(penalty, statistics.weight) < 1e-9 * *typical;
}

/// Gradient descent or conjugate gradients. If `provisional`, throws `Blurred` where a direct solve
/// could tell columns apart that these cannot.
Fit descend_together(const Problem& problem, Solver solver, Options options, ThreadPool& pool,
                     bool provisional = false) {
  const std::optional<double> rate = options.descent.learning_rate;
  std::optional<Dependence> dependence;
  if (is_least_squares(options.penalty)) {
    dependence = rate ? problem.dependence() : find_dependence(problem, options, pool);
  }
  Fit fit{.rows = problem.statistics().rows, .solver = solver};
  if (dependence) {
    if (provisional && dependence->doubtful) throw Blurred();
    fit.collinear = dependence->collinear;
    options.descent.tol *= dependence->caution;
    if (dependence->rank < problem.statistics().features()) {
      fit.domain = domain_of(problem.statistics(), dependence->combinations, dependence->slack);
    }
  }
  const std::vector<Index> alike = !rate && is_faint_ridge(options.penalty, problem.statistics())
                                       ? find_dependence(problem, options, pool).collinear
                                       : fit.collinear;
  for (Index t = 0; t < problem.statistics().targets(); ++t) {
    Solution& model = fit.targets.emplace_back(
        solver == Solver::conjugate_gradient ? conjugate_gradient(problem, t, options, alike, pool)
        : rate ? textbook_descent(problem, t, options, *rate, pool)
               : accelerated_descent(problem, t, options, alike, pool));
    model.rank = dependence ? dependence->rank : columns_in_use(model);
  }
  return fit;
}

/// Empty if coordinate descent would need more than `most_columns` at once.
std::optional<Fit> descend(const CoordinateProblem& problem, const Options& options,
                           Index most_columns, ThreadPool& pool) {
  Solver solver = resolved(options);
  // One coordinate at a time would not find the least norm among equally good solutions.
  if (solver == Solver::coordinate_descent && is_least_squares(options.penalty)) {
    solver = Solver::conjugate_gradient;
  }
  if (solver != Solver::coordinate_descent) return descend_together(problem, solver, options, pool);
  Fit fit{.rows = problem.statistics().rows, .solver = solver};
  for (Index t = 0; t < problem.statistics().targets(); ++t) {
    auto model = coordinate_descent(problem, t, options, most_columns, pool);
    if (!model) return std::nullopt;
    model->rank = columns_in_use(*model);
    fit.targets.push_back(*std::move(model));
  }
  return fit;
}

Fit descend(const std::shared_ptr<const MomentsData>& sums, bool provisional,
            const Options& options, ThreadPool& pool) {
  require_observations(sums->rows);
  const MomentsProblem problem(*sums, options.fit_intercept, pool, provisional);
  Fit fit = descend(problem, options, sums->features(), pool).value();
  fit.moments = Moments(sums);
  return fit;
}

Fit descend(const Dataset& data, const Options& options, Precision precision, ThreadPool& pool) {
  const bool by_coordinates = resolved(options) == Solver::coordinate_descent;
  const bool sparse_solution = by_coordinates && !is_smooth(options.penalty);
  const double passes =
      sparse_solution ? 5 : 2 * static_cast<double>(std::min<Index>(options.descent.max_iter, 50));
  const bool plain = precision == Precision::standard;
  if (plain && !prefers_moments(data, passes * static_cast<double>(data.targets()), pool)) {
    // Once a good part of tall data's columns is in use, the moments are cheaper after all.
    const Index p = data.features();
    const bool tall = data.x().sparse() == nullptr && prefers_moments(data, 1e3, pool);
    const Index most_columns = tall ? p / 2 : p;
    auto fit =
        tall && data.rows() > 2 * p
            ? descend(TallProblem(data, options.fit_intercept, pool), options, most_columns, pool)
            : descend(ColumnProblem(data, options.fit_intercept, pool), options, most_columns,
                      pool);
    if (fit) return *std::move(fit);
  }
  const Range all{0, data.rows()};
  if (is_least_squares(options.penalty)) {
    return descend(measure(data, all, options, pool).sums, plain, options, pool);
  }
  const auto sums = std::make_shared<MomentsData>(accumulate(data, all, precision, pool));
  Fit fit = descend(sums, plain, options, pool);
  if (plain && is_nearly_exact(*sums, fit)) {
    std::vector<ExtendedVector> coefs;
    coefs.reserve(fit.targets.size());
    for (const Solution& model : fit.targets) coefs.emplace_back(model.coef);
    restore_residuals(data, all, coefs, *sums, pool);
    const ModelMoments restored(*sums, options.fit_intercept);
    for (Index t = 0; t < sums->targets(); ++t) {
      fit.targets[t].rss = restored.solution(t, coefs[t]).rss;
    }
  }
  return fit;
}

/// Large sparse least squares and ridge iterate, until a direct solve would have been cheaper.
std::optional<Fit> try_iterating(const Dataset& data, Options options, ThreadPool& pool) {
  const Costs costs(data);
  const double steps = costs.direct / (2 * costs.pass * static_cast<double>(data.targets()));
  if (costs.fits && (costs.direct < 1e7 || steps < 30)) return std::nullopt;
  const Index asked = options.descent.max_iter;
  const bool limited = costs.fits && steps < static_cast<double>(asked);
  if (limited) options.descent.max_iter = static_cast<Index>(steps);
  Fit fit;
  try {
    fit = descend_together(ColumnProblem(data, options.fit_intercept, pool),
                           Solver::conjugate_gradient, options, pool, costs.fits);
  } catch (const Blurred&) {
    return std::nullopt;
  }
  const auto unfinished = [](const Solution& model) { return model.stop == Stop::max_iter; };
  if (limited && std::ranges::any_of(fit.targets, unfinished)) return std::nullopt;
  return fit;
}

Fit choose_and_solve(const Dataset& data, const Options& options, ThreadPool& pool) {
  const Solver solver = resolved(options);
  if (is_direct(solver)) {
    if (options.solver == Solver::automatic && data.x().sparse() != nullptr) {
      if (auto fit = try_iterating(data, options, pool)) return *std::move(fit);
    }
    return solve_directly(data, options, pool);
  }
  return in_enough_precision(
      [&](Precision precision) { return descend(data, options, precision, pool); });
}

}  // namespace

bool prefers_moments(const Dataset& data, double passes, ThreadPool& pool) {
  if (data.features() <= kFewColumns) return true;
  const Costs costs(data);
  return !is_wide(data) && costs.moments < 500'000 + passes * costs.pass &&
         fits_in_memory(2 * accumulation_memory(data, Precision::standard, pool));
}

Fit solve(const Dataset& data, const Options& options, ThreadPool& pool) {
  const auto centred = [&] { return ColumnProblem(data, true, pool); };
  return finished(choose_and_solve(data, options, pool), options, centred, pool);
}

Fit solve(const std::shared_ptr<const MomentsData>& sums, const Options& options,
          ThreadPool& pool) {
  const auto centred = [&] { return MomentsProblem(*sums, true, pool); };
  return finished(is_direct(resolved(options)) ? solve_directly({sums, std::nullopt}, options, pool)
                                               : descend(sums, false, options, pool),
                  options, centred, pool);
}

Fit solve(const ChunkSource& source, const Options& options, ThreadPool& pool) {
  const Solver solver = options.solver;
  require(solver == Solver::gradient_descent || solver == Solver::conjugate_gradient,
          "repeated passes need the solver 'gd' or 'cg'");
  const ChunkProblem problem(source, options.fit_intercept, pool);
  validate(options, problem.statistics().features());
  const auto centred = [&] { return ChunkProblem(source, true, pool); };
  return finished(descend_together(problem, solver, options, pool), options, centred, pool);
}

}  // namespace gramfit::detail

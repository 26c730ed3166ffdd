#include "gramfit/cross_validation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "fit/precision.hpp"
#include "fit/solve.hpp"
#include "moments/accumulate.hpp"
#include "penalty/penalty.hpp"
#include "problem/column_problem.hpp"
#include "problem/moments_problem.hpp"
#include "selection/error_table.hpp"
#include "selection/folds.hpp"
#include "selection/grid.hpp"
#include "selection/leave_one_out.hpp"
#include "solvers/dual.hpp"
#include "solvers/refinement.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

double test_error(const MomentsData& test, Index target, const Point& point) {
  if (test.rows == 0) return kNaN;
  const ExtendedVector coef(point.coef(test.features()));
  const double bias = (test.target_mean(target) - dot(coef, test.mean) - point.intercept).high;
  return std::max((test.residual_squares(target, coef) / test.weight).high, 0.0) + bias * bias;
}

/// The mean squared errors of models on all the rows of some data.
std::vector<double> test_errors(const Dataset& test, const Array& weights, double total_weight,
                                Index target, std::span<const Point> points) {
  const Range rows{0, test.rows()};
  const Index n = test.rows();
  const Index p = test.features();
  // What to take from each column of [X y] before large integers are rounded.
  std::vector<double> medians;
  if (test.has_integers_beyond(kLargeBits, rows)) medians = test.sample(rows).medians;
  const double* origin = medians.empty() ? nullptr : medians.data();
  Array y(padded(n));
  test.y().read_columns(rows, {target, target + 1}, origin != nullptr ? origin + p : nullptr,
                        y.data(), 0);
  std::vector<double> errors;
  // The kernel reads the rows once for four models.
  for (Index b = 0; 4 * b < std::ssize(points); ++b) {
    const Range some = piece(b, 4, std::ssize(points));
    Array coefs;
    for (Index k = some.begin; k < some.end; ++k) {
      const Array coef = points[k].coef(p);
      coefs.insert(coefs.end(), coef.begin(), coef.end());
    }
    Array fitted(some.size() * n);
    test.x().multiply(rows, {0, p}, origin, {coefs.data(), p, some.size()},
                      {fitted.data(), n, some.size()});
    for (Index k = 0; k < some.size(); ++k) {
      Extended intercept = points[some.begin + k].intercept;
      if (origin != nullptr) {
        intercept += dot({origin, nullptr}, {&coefs[k * p], nullptr}, p) - origin[p + target];
      }
      double squares = 0;
      for (Index i = 0; i < n; ++i) {
        const double residual = y[i] - intercept.high - fitted[k * n + i];
        squares += weights[i] > 0 ? weights[i] * residual * residual : 0;
      }
      errors.push_back(total_weight > 0 ? squares / total_weight : kNaN);
    }
  }
  return errors;
}

ErrorTable::Test test_on(const Dataset& data, std::span<const Index> rows, ThreadPool& pool) {
  if (rows.empty()) {
    return {0,
            [](Index, std::span<const Point> points) { return std::vector(points.size(), kNaN); }};
  }
  const Dataset test = data.take(rows, pool);
  Array weights(padded(test.rows()));
  test.read_weights({0, test.rows()}, weights.data());
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  return {total, [=](Index target, std::span<const Point> points) {
            return test_errors(test, weights, total, target, points);
          }};
}

ErrorTable::Test test_on(const MomentsData& test) {
  return {test.weight.high, [&test](Index target, std::span<const Point> points) {
            std::vector<double> errors;
            for (const Point& point : points) errors.push_back(test_error(test, target, point));
            return errors;
          }};
}

void require_training(Index rows, Index fold) {
  require(rows > 0, "split ", fold, " of cv trains on no row of positive weight",
          Remedy{"Give other splits"});
}

void require_sharp(const MomentsData& sums, const Fit& fit) {
  for (const Solution& model : fit.targets) {
    if (is_blurred(sums.squared_terms(model.coef) + model.tss, model.rss)) throw Blurred();
  }
}

ErrorTable errors_on_moments(const FoldMoments& sums, bool provisional, const Options& options,
                             const Search& search, ThreadPool& pool) {
  require_observations(sums.total()->rows);
  ErrorTable table(MomentsProblem(*sums.total(), options.fit_intercept, pool, provisional), options,
                   search, sums.count(), pool);
  pool.run(sums.count(), [&](Index fold, int /*worker*/) {
    const auto train = std::make_shared<const MomentsData>(sums.train(fold));
    require_training(train->rows, fold);
    const ErrorTable::Test score = test_on(sums.test(fold));
    if (is_ridge(options)) {
      const auto ridge = [&](const Options& each) {
        Fit fit = solve(train, each, pool);
        if (provisional) require_sharp(*train, fit);
        return fit;
      };
      table.score_fits(fold, ridge, score);
    } else {
      table.score_paths(fold, MomentsProblem(*train, options.fit_intercept, pool, provisional),
                        score);
    }
  });
  table.average();
  return table;
}

ErrorTable errors_on_columns(const Dataset& data, const Folds& folds, const Options& options,
                             const Search& search, ThreadPool& pool) {
  ErrorTable table(ColumnProblem(data, options.fit_intercept, pool), options, search, folds.count(),
                   pool);
  pool.run(folds.count(), [&](Index fold, int /*worker*/) {
    const Array weights = weights_on(data, folds.train_rows(fold));
    require_training(std::ssize(weights) - std::ranges::count(weights, 0.0), fold);
    const Dataset train(data, column(weights.data(), data.rows()));
    const ErrorTable::Test score = test_on(data, folds.test_rows(fold), pool);
    Options weakest = options;
    weakest.penalty.alpha = std::ranges::min(table.alphas());
    if (!is_ridge(options)) {
      table.score_paths(fold, ColumnProblem(train, options.fit_intercept, pool), score);
    } else if (data.x().sparse() != nullptr || weakest.penalty.alpha == 0) {
      table.score_fits(fold, [&](const Options& each) { return solve(train, each, pool); }, score);
    } else {
      Dual dual(train, weakest, pool);
      table.score_fits(
          fold, [&](const Options& each) { return dual.solve(each.penalty.alpha); }, score);
    }
  });
  table.average();
  return table;
}

FoldMoments::Shared with_target(const FoldMoments::Shared& all, std::optional<Index> target) {
  if (!all || !target) return all;
  const Index p = all->features();
  auto one = std::make_shared<MomentsData>(p, 1);
  one->rows = all->rows;
  one->weight = all->weight;
  one->log_weight = all->log_weight;
  one->epsilon = all->epsilon;
  one->xx = all->xx;
  for (Index j = 0; j <= p; ++j) one->mean.set(j, j < p ? all->mean[j] : all->target_mean(*target));
  one->xy.front() = all->xy[*target];
  one->yy.set(0, all->yy[*target]);
  return one;
}

/// The final fit, which reads any `data` again only where sums in double would cost it digits.
Selection finish(ErrorTable table, const Dataset* data, const FoldMoments::Shared& all,
                 ThreadPool& pool) {
  Selection result = table.finish([&](const Options& chosen, std::optional<Index> target) {
    const FoldMoments::Shared sums = with_target(all, target);
    if (data == nullptr) return solve(sums, chosen, pool);
    const bool serves =
        sums &&
        (!is_smooth(chosen.penalty) ||
         Factor::in_double(ModelMoments(*sums, chosen.fit_intercept).system(chosen.penalty), pool));
    if (serves) {
      if (Fit fit = solve(sums, chosen, pool); !is_nearly_exact(*sums, fit)) return fit;
    }
    return solve(target ? data->with_target(*target) : *data, chosen, pool);
  });
  if (all && result.choices.size() > 1) result.fit.moments = Moments(all);
  return result;
}

Selection select_by_leaving_one_out(const Dataset& data, const Options& options,
                                    const Search& search, ThreadPool& pool) {
  const auto order = static_cast<double>(std::min(data.rows(), data.features()));
  require_memory(8 * order * order,
                 text("Leave-one-out on ", data.rows(), " rows of ", data.features(), " columns"),
                 "Give cv a number of folds");
  FoldMoments::Shared sums;
  std::unique_ptr<CoordinateProblem> problem;
  if (data.features() + 1 < data.rows()) {
    sums = std::make_shared<MomentsData>(
        accumulate(data, {0, data.rows()}, Precision::standard, pool));
    require_observations(sums->rows);
    problem = std::make_unique<MomentsProblem>(*sums, options.fit_intercept, pool);
  } else {
    problem = std::make_unique<ColumnProblem>(data, options.fit_intercept, pool);
  }
  const Statistics& whole = problem->statistics();
  require(whole.rows > 1, "leave-one-out needs at least 2 rows, but X has 1 (n_samples=1)");
  ErrorTable table(*problem, options, search, 1, pool);
  require(std::ranges::min(table.alphas()) > 0, Subject{"alphas"}, "holds 0",
          Remedy{"For leave-one-out each must be above zero, or give cv a number of folds"});
  const double squares =
      *std::max_element(whole.squares.end() - data.targets(), whole.squares.end());
  const double unit = squares > 0 ? std::sqrt(squares / whole.weight) : 1;
  table.average(leave_one_out(data, sums.get(), options, table.alphas(), unit, pool), whole, unit);
  return finish(std::move(table), &data, sums, pool);
}

void check(const Options& options, const Search& search, Index features) {
  check_search(options, search.grid, features);
  require(search.l1_ratios.empty() || !is_ridge(options), "ridge takes no l1_ratio");
  Options each = options;
  for (const double ratio : search.l1_ratios) {
    each.penalty.l1_ratio = ratio;
    validate(each, features);
  }
}

}  // namespace
}  // namespace detail

Selection cross_validate(const Data& data, const Options& options, const Search& search,
                         const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  const Dataset dataset(data);
  check(options, search, dataset.features());
  if (is_ridge(options) && search.splits.empty() && search.folds == Search::kLeaveOneOut) {
    return select_by_leaving_one_out(dataset, options, search, pool);
  }
  const Folds folds(dataset, search);
  const auto count = static_cast<double>(folds.count());
  const double cells = (4 * count + 16) * std::pow(dataset.features(), 2);
  return in_enough_precision([&](Precision precision) {
    const bool plain = precision == Precision::standard;
    if (plain &&
        (!fits_in_memory(cells) || !prefers_moments(dataset, count * kPassesOfPath, pool))) {
      return finish(errors_on_columns(dataset, folds, options, search, pool), &dataset, {}, pool);
    }
    require_memory(cells, text("The cross-products of ", count, " folds"), "Use fewer folds");
    const FoldMoments sums = FoldMoments::of(dataset, folds, precision, pool);
    return finish(errors_on_moments(sums, plain, options, search, pool), &dataset, sums.total(),
                  pool);
  });
}

Selection cross_validate(std::span<const Moments> folds, const Options& options,
                         const Search& search, const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  require(folds.size() >= 2, "cross-validation needs at least 2 folds, but has ", folds.size());
  check(options, search, folds.front().features());
  std::vector<FoldMoments::Shared> parts;
  for (const Moments& fold : folds) {
    require(
        fold.features() == folds.front().features() && fold.targets() == folds.front().targets(),
        "fold ", parts.size(), " has other columns than fold 0",
        Remedy{"Give all the same columns"});
    parts.push_back(fold.sums());
  }
  const FoldMoments sums(std::move(parts));
  return finish(errors_on_moments(sums, false, options, search, pool), nullptr, sums.total(), pool);
}

}  // namespace gramfit

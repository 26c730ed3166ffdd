#include "gramfit/cross_validation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "fit/plan.hpp"
#include "fit/precision.hpp"
#include "fit/solve.hpp"
#include "moments/accumulate.hpp"
#include "penalty/penalty.hpp"
#include "problem/column_problem.hpp"
#include "problem/moments_problem.hpp"
#include "selection/error_table.hpp"
#include "selection/fold_fitter.hpp"
#include "selection/fold_moments.hpp"
#include "selection/grid.hpp"
#include "selection/held_out.hpp"
#include "selection/leave_fold_out.hpp"
#include "selection/leave_one_out.hpp"
#include "solvers/dual.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

void require_training(Index rows, Index fold) {
  require(rows > 0, "split ", fold, " of cv trains on no row of positive weight",
          Remedy{"Give other splits"});
}

Attempt<Selection> finish(ErrorTable& table, const Plan& plan, const Dataset* data,
                          const FoldMoments::Shared& all, Dual* dual = nullptr) {
  Selection result = table.finish({data, all, plan.precision, dual});
  result.plan = plan;
  return {std::move(result), 0};
}

Attempt<Selection> search_moments(const FoldMoments& sums, const Dataset* data, const Plan& plan,
                                  const Options& options, const Search& search, ThreadPool& pool) {
  require_observations(sums.total()->rows);
  const bool intercept = options.fit_intercept;
  ErrorTable table(MomentsProblem(*sums.total(), intercept, plan.precision, pool), options, search,
                   sums.count(), pool);
  std::vector<bool> done;
  if (sums.partitions_data()) {
    for (const FoldErrors& fold :
         leave_folds_out(*data, sums, plan.precision, options, table.alphas(), pool)) {
      table.take(std::ssize(done), fold.weight, fold.errors);
      done.push_back(!fold.errors.empty());
    }
  }
  const auto score = [&](Index fold, const FoldMoments::Shared& train) {
    require_training(train->rows, fold);
    const ErrorTable::Test test =
        sums.has_tests() ? test_on(sums.test(fold)) : test_on(*data, sums.test_rows(fold), pool);
    FoldFitter fitter(train, plan.precision, options, table.alphas(), pool);
    const auto fit = [&](const Options& each) { return fitter.fit(each); };
    if (is_direct(plan.solver)) return table.score_fits(fold, fit, test);
    table.score_paths(fold, MomentsProblem(*train, intercept, plan.precision, pool), fit, test);
  };
  sums.each_fold(pool, score, done);
  if (!is_accepted(table.rounding_error())) return {};
  table.average();
  return finish(table, plan, data, sums.total());
}

Attempt<Selection> search_rows(const Dataset& data, const Folds& folds, const Plan& plan,
                               const Options& options, const Search& search, ThreadPool& pool) {
  const bool intercept = options.fit_intercept;
  ErrorTable table(ColumnProblem(data, intercept, plan.precision, pool), options, search,
                   folds.count(), pool);
  Options weakest = options;
  weakest.penalty.alpha = std::ranges::max(table.alphas());
  for (const double alpha : table.alphas()) {
    if (alpha > 0) weakest.penalty.alpha = std::min(weakest.penalty.alpha, alpha);
  }
  pool.run(folds.count(), [&](Index fold, int /*worker*/) {
    const Array weights = weights_on(data, folds.train_rows(fold));
    require_training(std::ssize(weights) - std::ranges::count(weights, 0.0), fold);
    const Dataset train(data, column(weights.data(), data.rows()));
    const ErrorTable::Test test = test_on(data, folds.test_rows(fold), pool);
    std::optional<Dual> dual;  // whose products serve every positive alpha
    if (plan.route == Route::dual) dual.emplace(train, weakest, plan.precision, pool);
    const auto fit = [&](const Options& each) {
      return dual && each.penalty.alpha > 0 ? dual->solve(each.penalty.alpha)
                                            : Attempt<Fit>{solve(train, each, pool), 0};
    };
    if (is_direct(plan.solver)) return table.score_fits(fold, fit, test);
    table.score_paths(fold, ColumnProblem(train, intercept, plan.precision, pool), fit, test);
  });
  if (!is_accepted(table.rounding_error())) return {};
  table.average();
  return finish(table, plan, &data, {});
}

Attempt<Selection> search_leaving_one_out(const Dataset& data, const Plan& plan,
                                          const Options& options, const Search& search,
                                          ThreadPool& pool) {
  const Index order = plan.route == Route::moments ? data.features() : data.rows();
  require_memory(8 * std::pow(order, 2),
                 text("Leave-one-out on ", data.rows(), " rows of ", data.features(), " columns"),
                 "Give cv a number of folds");
  FoldMoments::Shared sums;
  std::unique_ptr<CoordinateProblem> problem;
  if (plan.route == Route::moments) {
    sums = std::make_shared<MomentsData>(accumulate(data, {0, data.rows()}, plan.precision, pool));
    require_observations(sums->rows);
    problem = std::make_unique<MomentsProblem>(*sums, options.fit_intercept, plan.precision, pool);
  } else {
    problem = std::make_unique<ColumnProblem>(data, options.fit_intercept, plan.precision, pool);
  }
  const Statistics& whole = problem->statistics();
  require(whole.rows > 1, "leave-one-out needs at least 2 rows, but X has 1 (n_samples=1)");
  ErrorTable table(*problem, options, search, 1, pool);
  require(std::ranges::min(table.alphas()) > 0, Subject{"alphas"}, "holds 0",
          Remedy{"For leave-one-out each must be above zero, or give cv a number of folds"});
  const double squares =
      *std::max_element(whole.squares.end() - data.targets(), whole.squares.end());
  const double unit = squares > 0 ? std::sqrt(squares / whole.weight) : 1;
  // Every fit weighs the penalty as that of all the rows does.
  const Options fixed{{Penalty::Kind::ridge, std::ranges::min(table.alphas()), 0,
                       ColumnPenalties::penalty_weights(options.penalty, whole.variance).l2},
                      options.fit_intercept};
  const double cells = static_cast<double>(data.rows() * data.targets()) *
                       static_cast<double>(search.keeps_residuals ? table.alphas().size() : 0);
  require_memory(3 * cells, text("A table of ", cells, " residuals"), "Use fewer alphas");
  std::optional<Dual> dual;
  if (!sums) dual.emplace(data, fixed, plan.precision, pool);
  Dual* const rows = dual ? &*dual : nullptr;
  const bool may_pool = table.choices() == 1 && !search.keeps_residuals && !search.keeps_curves;
  const LeaveOneOut job{data,
                        sums.get(),
                        rows,
                        plan.precision,
                        fixed,
                        unit,
                        table.choices(),
                        search.keeps_residuals,
                        may_pool,
                        pool};
  auto [errors, error] = leave_one_out(job, table.alphas());
  if (!is_accepted(error)) return {};
  table.average(errors, whole, unit);
  if (std::vector<double>& own = errors[table.chosen()].of_targets; std::isnan(own.front())) {
    const auto again = leave_one_out(job, table.alphas().subspan(table.chosen(), 1));
    if (!is_accepted(again.error)) return {};
    own = again.answer.front().of_targets;
    table.average(errors, whole, unit);
  }
  Attempt<Selection> result = finish(table, plan, &data, sums, rows);
  std::vector<double>& residuals = result.answer.residuals;
  residuals.reserve(static_cast<Index>(cells));
  for (const ErrorSums& each : errors) {
    for (const double residual : each.of_rows) residuals.push_back(unit * residual);
  }
  return result;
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
  const Dataset dataset = arranged(data, options, Job::cross_validation);
  check(options, search, dataset.features());
  if (is_ridge(options) && search.splits.empty() && search.folds == Search::kLeaveOneOut) {
    require(!is_bounded(options.penalty), Subject{options.penalty.positive ? "positive" : "bounds"},
            "cannot go with leave-one-out", Remedy{"Give cv a number of folds"});
    return first_accurate(plans_for(dataset, options, Job::leave_one_out, pool),
                          [&](const Plan& plan, bool /*is_last*/) {
                            return search_leaving_one_out(dataset, plan, options, search, pool);
                          });
  }
  require(!search.keeps_residuals, "only leave-one-out keeps each row's residual");
  const Folds folds(dataset, search);
  const std::vector<Plan> plans =
      plans_for(dataset, options, Job::cross_validation, pool, folds.count());
  return first_accurate(plans, [&](const Plan& plan, bool /*is_last*/) {
    if (plan.route != Route::moments)
      return search_rows(dataset, folds, plan, options, search, pool);
    require_memory(fold_moments_memory(dataset, folds.count()),
                   text("The cross-products of ", folds.count(), " folds"), "Use fewer folds");
    const FoldMoments sums(dataset, folds, plan.precision, pool);
    return search_moments(sums, &dataset, plan, options, search, pool);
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
  return first_accurate(std::array{plan_on(Route::moments, options, Job::cross_validation)},
                        [&](const Plan& plan, bool /*is_last*/) {
                          return search_moments(sums, nullptr, plan, options, search, pool);
                        });
}

}  // namespace gramfit

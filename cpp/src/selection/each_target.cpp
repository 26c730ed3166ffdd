#include "selection/each_target.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "fit/checked_moments.hpp"
#include "fit/plan.hpp"
#include "fit/solve.hpp"
#include "gramfit/path.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

using Shared = std::shared_ptr<const MomentsData>;

Shared with_targets(const Shared& all, std::span<const Index> targets) {
  const Index count = std::ssize(targets);
  if (count == all->targets()) return all;
  const Index p = all->features();
  auto some = std::make_shared<MomentsData>(p, count);
  some->rows = all->rows;
  some->weight = all->weight;
  some->log_weight = all->log_weight;
  some->epsilon = all->epsilon;
  some->target_epsilon.resize(count);
  some->xx = all->xx;
  for (Index j = 0; j < p; ++j) some->mean.set(j, all->mean[j]);
  for (Index k = 0; k < count; ++k) {
    some->target_epsilon[k] = all->target_epsilon[targets[k]];
    some->mean.set(p + k, all->target_mean(targets[k]));
    some->xy[k] = all->xy[targets[k]];
    some->yy.set(k, all->yy[targets[k]]);
  }
  return some;
}

/// Uses the moments, unless their precision would cost the fit digits.
Fit fit_some(const AllRows& rows, std::span<const Index> targets, const Options& options,
             ThreadPool& pool) {
  if (rows.data == nullptr) return solve(with_targets(rows.sums, targets), options, pool);
  if (rows.sums) {
    const Shared sums = with_targets(rows.sums, targets);
    auto [fit, error] = attempt(sums, rows.precision, options, pool);
    if (is_accepted(error) &&
        (rows.precision == Precision::extended || !is_nearly_exact(*sums, fit)))
      return fit;
  }
  if (targets.size() == 1 && rows.dual == nullptr)
    return solve(rows.data->with_target(targets.front()), options, pool);
  Fit fit = solve(*rows.data, options, pool, rows.dual);
  std::vector<Solution> wanted;
  for (const Index t : targets) wanted.push_back(std::move(fit.targets[t]));
  fit.targets = std::move(wanted);
  return fit;
}

std::vector<Strength> strengths_of(std::span<const double> alphas, const Options& options,
                                   Index features, Index targets) {
  require(std::ssize(alphas) == targets, Subject{"alpha"}, "has ", alphas.size(), " values for ",
          targets, " targets", Remedy{"Give one number, or one for each column of y"});
  require(options.descent.start.empty(), Subject{"start"}, "needs one alpha for all the targets");
  std::vector<Strength> strengths;
  for (Options each = options; const double alpha : alphas) {
    each.penalty.alpha = alpha;
    validate(each, features);
    strengths.push_back({alpha, options.penalty.l1_ratio});
  }
  return strengths;
}

}  // namespace

Fit fit_each_target(const AllRows& rows, Options options, std::span<const Strength> strengths,
                    ThreadPool& pool) {
  std::map<Strength, std::vector<Index>> groups;
  for (Index t = 0; t < std::ssize(strengths); ++t) groups[strengths[t]].push_back(t);
  std::vector<Solution> models(strengths.size());
  Fit whole;
  for (const auto& [strength, targets] : groups) {
    pool.poll();
    options.penalty.alpha = strength.alpha;
    options.penalty.l1_ratio = strength.l1_ratio;
    Fit part = fit_some(rows, targets, options, pool);
    for (Index k = 0; k < std::ssize(targets); ++k) models[targets[k]] = std::move(part.targets[k]);
    // The weakest penalty comes first, and leaves the most undetermined.
    if (strength == groups.begin()->first) {
      whole = std::move(part);
    } else if (part.solver != Solver::cholesky) {
      whole.plan = part.plan;
      whole.solver = part.solver;
    }
  }
  whole.targets = std::move(models);
  if (groups.size() > 1) whole.moments.reset();
  if (groups.size() > 1 && rows.sums) whole.moments = Moments(rows.sums);
  return whole;
}

}  // namespace detail

Fit fit_each(const Data& data, const Options& options, std::span<const double> alphas,
             const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  const Dataset dataset = arranged(data, options, Job::fit);
  const auto strengths = strengths_of(alphas, options, dataset.features(), dataset.targets());
  // The plan and the moments that serve the weakest penalty serve the others.
  Options weakest = options;
  weakest.penalty.alpha = std::ranges::min(alphas);
  Fit first = solve(dataset, weakest, pool);
  if (weakest.penalty.alpha == std::ranges::max(alphas)) return first;
  // Sums by level are far quicker to take again than to expand.
  const bool shares = first.moments && first.moments->by_level() == nullptr;
  const AllRows rows{&dataset, shares ? first.moments->sums() : nullptr, first.plan.precision};
  Fit whole = fit_each_target(rows, options, strengths, pool);
  whole.moments = std::move(first.moments);
  return whole;
}

Fit fit_each(const Moments& moments, const Options& options, std::span<const double> alphas,
             const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  return fit_each_target({nullptr, moments.sums(), Precision::extended}, options,
                         strengths_of(alphas, options, moments.features(), moments.targets()),
                         pool);
}

}  // namespace gramfit

#include "gramfit/subsets.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

#include "fit/checked_moments.hpp"
#include "fit/solve.hpp"
#include "gramfit/metrics.hpp"
#include "moments/groups.hpp"
#include "selection/fold_moments.hpp"
#include "selection/subset_search.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

namespace {

using Criterion = SubsetOptions::Criterion;

/// Of the TSS: what the moments' own rounding may leave in an RSS.
constexpr double kResolution = 1e-24;

/// An empty subset becomes one column of zeros.
MomentsData selected(const MomentsData& sums, const std::vector<Index>& subset) {
  return sums.select(subset.empty() ? std::vector<Index>{-1} : subset);
}

using Subsets = std::vector<std::vector<Index>>;

/// Least squares on a subset.
struct Refit {
  ExtendedVector coef;
  Extended constant;
  Index rank = 0;
  double rss = 0;
};

/// Solves for subsets that each extend the last, from one factor of the largest.
class NestedFits {
 public:
  NestedFits(const MomentsData& all, const Subsets& subsets, bool intercept, ThreadPool& pool)
      : order_(order_of_entry(subsets, all.features())),
        ordered_(all.select(order_)),
        sums_(ordered_, intercept),
        factor_(sums_.factor({}, pool)),
        constant_(sums_.constant()),
        coef_(all.features()) {}

  /// The coefficients and the rank.
  Refit extend_to(const std::vector<Index>& subset, Index target) {
    for (; used_ < std::ssize(subset); ++used_) {
      if (constant_[used_]) continue;
      const Remainder added = factor_->remainder(used_);
      if (!added.independent) continue;
      ++rank_;
      Extended effect;
      for (Index j = 0; j <= used_; ++j) effect += added.combination[j] * sums_->xy[target][j];
      for (Index j = 0; j <= used_; ++j) {
        coef_.set(order_[j], coef_[order_[j]] + effect * added.combination[j]);
      }
    }
    Refit model{ExtendedVector(std::ssize(subset)), {}, rank_};
    for (Index j = 0; j < std::ssize(subset); ++j) model.coef.set(j, coef_[subset[j]]);
    return model;
  }

 private:
  static std::vector<Index> order_of_entry(const Subsets& subsets, Index features) {
    std::vector<Index> order;
    std::vector<bool> entered(features);
    for (const std::vector<Index>& subset : subsets) {
      for (const Index j : subset) {
        if (!entered[j]) order.push_back(j);
        entered[j] = true;
      }
    }
    return order;
  }

  const std::vector<Index> order_;
  const MomentsData ordered_;
  const ModelMoments sums_;
  const std::unique_ptr<Factor> factor_;
  const std::vector<bool> constant_;
  ExtendedVector coef_;
  Index used_ = 0;
  Index rank_ = 0;
};

/// Fits each size's subset from the moments, so no error of the search is in it, and passes the
/// size and the fit to `take`.
template <class Take>
void refit_each(const MomentsData& all, const Subsets& subsets, Index target, bool intercept,
                ThreadPool& pool, const Take& take) {
  std::optional<NestedFits> nested;
  for (Index k = 0; k < std::ssize(subsets); ++k) {
    const MomentsData part = selected(all, subsets[k]);
    const ModelMoments sums(part, intercept);
    Refit model;
    // Only a stepwise search gets so far, and a factor for each size would cost its fourth power.
    if (part.features() > SubsetOptions::kMostExactColumns) {
      if (!nested) nested.emplace(all, subsets, intercept, pool);
      model = nested->extend_to(subsets[k], target);
    } else {
      const auto factor = sums.factor({}, pool);
      model = {factor->solve(sums->xy[target]), {}, factor->rank()};
      factor->remove_null_part(model.coef);
    }
    if (intercept) model.constant = part.target_mean(target) - dot(model.coef, part.mean);
    double rounding =
        kResolution * part.yy.high[target] + std::pow(sums.rounding(part.features() + target), 2);
    for (Index j = 0; j < model.coef.size(); ++j)
      rounding += std::pow(model.coef.high[j] * sums.rounding(j), 2);
    model.rss = sums->residual_squares(target, model.coef).high;
    if (model.rss <= rounding) model.rss = 0;
    take(k, model);
    pool.poll();
  }
}

/// For each size, the mean squared error of the subsets that are found without each fold.
std::vector<double> held_out_errors(const FoldMoments& folds, Index target, Index largest,
                                    const SubsetOptions& options, ThreadPool& pool) {
  std::vector<std::vector<double>> squares(folds.count());
  folds.each_fold(pool, [&](Index fold, const FoldMoments::Shared& others) {
    if (folds.test(fold).rows == 0) return;
    const MomentsData& train = *others;
    require_observations(train.rows);
    const FoundSubsets found =
        search_subsets({train, options.fit_intercept}, target, largest, options, pool);
    const auto score = [&](Index k, const Refit& model) {
      const MomentsData test = selected(folds.test(fold), found.subsets[k]);
      const Extended bias = test.target_mean(target) - dot(model.coef, test.mean) - model.constant;
      const Extended sum = test.residual_squares(target, model.coef) + test.weight * bias * bias;
      squares[fold].push_back(std::max(sum.high, 0.0));
    };
    refit_each(train, found.subsets, target, options.fit_intercept, pool, score);
  });
  std::vector<double> errors(largest + 1);
  for (const std::vector<double>& each : squares) {
    for (Index k = 0; k < std::ssize(each); ++k) errors[k] += each[k] / folds.total()->weight.high;
  }
  return errors;
}

SubsetPath path_of(const FoldMoments& folds, Index target, Index largest,
                   const SubsetOptions& options, ThreadPool& pool) {
  const MomentsData& all = *folds.total();
  const ModelMoments sums(all, options.fit_intercept);
  const auto [subsets, proved] = search_subsets(sums, target, largest, options, pool);
  SubsetPath path{subsets, {}, {}, 0, proved};
  const Index first = options.fit_intercept ? 1 : 0;
  const auto n = static_cast<double>(all.rows);
  refit_each(all, subsets, target, options.fit_intercept, pool, [&](Index k, const Refit& model) {
    if (k > 0 && model.rss >= (1 - 1e-10) * path.rss.back()) {  // the new columns add nothing
      path.subsets[k] = path.subsets[k - 1];
      path.rss.push_back(path.rss.back());
      path.criterion.push_back(path.criterion.back());
      return;
    }
    path.rss.push_back(model.rss);
    const double r2 = model.rss > 0 ? 1 - model.rss / path.rss.front() : 1;
    const double deviance =
        n * (std::log(2 * std::numbers::pi * model.rss / n) + 1) - all.log_weight;
    const double price = options.criterion == Criterion::aic ? 2 : std::log(n);
    path.criterion.push_back(options.criterion == Criterion::adjusted_r2
                                 ? adjusted_r2(r2, all.rows - first, all.rows - first - model.rank)
                                 : deviance + price * static_cast<double>(model.rank + first));
  });
  if (options.criterion == Criterion::cv) {
    path.criterion = held_out_errors(folds, target, largest, options, pool);
  }
  const double sign = options.criterion == Criterion::adjusted_r2 ? -1 : 1;
  for (Index k = 1; k <= largest && path.rss[path.chosen] > 0; ++k) {
    if (sign * path.criterion[k] < sign * path.criterion[path.chosen]) path.chosen = k;
  }
  return path;
}

/// Adds to a fit of all `p` columns one target's model, from a fit of a subset of them.
void add_target(Fit& fit, const Fit& part, Index target, const std::vector<Index>& subset,
                Index p) {
  const auto spread = [&](const std::vector<double>& values, std::vector<double> all = {}) {
    if (values.empty()) return all;
    all.resize(p);
    for (Index j = 0; j < std::ssize(subset); ++j) all[subset[j]] += values[j];
    return all;
  };
  Solution& model = fit.targets.emplace_back(part.targets[target]);
  model.coef = spread(model.coef);
  fit.rows = part.rows;
  fit.solver = part.solver;
  fit.plan = part.plan;
  fit.centred = fit.centred && part.centred;
  for (const Index j : part.collinear) {
    const auto place = std::ranges::lower_bound(fit.collinear, subset[j]);
    if (place == fit.collinear.end() || *place != subset[j]) fit.collinear.insert(place, subset[j]);
  }
  if (!part.domain || subset.empty()) return;
  // A sum of the targets' relations is one too.
  Domain& domain = fit.domain ? *fit.domain : fit.domain.emplace();
  domain.factors = spread(part.domain->factors, domain.factors);
  const Extended offset = Extended(domain.offset, domain.correction) +
                          Extended(part.domain->offset, part.domain->correction);
  domain.offset = offset.high;
  domain.correction = offset.low;
  domain.tolerance += part.domain->tolerance;
  domain.size += part.domain->size;
  for (const Domain::Faint& each : part.domain->faint) {
    domain.faint.push_back({subset[each.column], each.limit, spread(each.factors)});
  }
}

SubsetOptions checked(SubsetOptions options, Index features) {
  require(options.max_features.value_or(1) > 0, Subject{"max_features"}, "is ",
          options.max_features.value_or(1), Remedy{"Give at least 1"});
  require(options.method != SubsetOptions::Method::exact ||
              features <= SubsetOptions::kMostExactColumns,
          Subject{"X"}, "has ", features, " columns, and an exact search takes at most ",
          SubsetOptions::kMostExactColumns, Remedy{"Use the method 'forward'"});
  if (options.widths.empty()) options.widths.assign(features, 1);
  const auto is_width = [&](Index width) { return width >= 0 && width <= features; };
  require(std::ranges::all_of(options.widths, is_width) &&
              std::accumulate(options.widths.begin(), options.widths.end(), Index{0}) == features,
          Subject{"widths"}, "must add up to the ", features, " columns");
  return options;
}

SubsetFit choose(const FoldMoments& folds, const SubsetOptions& options, ThreadPool& pool) {
  const MomentsData& all = *folds.total();
  require_observations(all.rows);
  require(options.criterion != Criterion::cv || (folds.count() > 1 && all.rows >= folds.count()),
          Subject{"cv"}, "is ", folds.count(), ", and X has ", all.rows, " rows",
          Remedy{"Give from 2 folds to one for each row"});
  const Index p = all.features();
  const Index room = std::max<Index>(all.rows - (options.fit_intercept ? 2 : 1), 0);
  const Index largest =
      std::min({options.max_features.value_or(p <= room ? p : all.rows / 2), p, room});
  SubsetFit result;
  for (Index t = 0; t < all.targets(); ++t) {
    const SubsetPath& path = result.paths.emplace_back(path_of(folds, t, largest, options, pool));
    const std::vector<Index>& subset = path.subsets[path.chosen];
    const Fit part =
        solve(std::make_shared<const MomentsData>(selected(all, subset)),
              {.fit_intercept = options.fit_intercept, .solver = Solver::cholesky}, pool);
    add_target(result.fit, part, t, subset, p);
  }
  return result;
}

}  // namespace

SubsetFit best_subset(const Data& data, const SubsetOptions& options, const Execution& execution) {
  ThreadPool pool(execution);
  const Dataset dataset(data);
  const SubsetOptions complete = checked(options, dataset.features());
  if (options.criterion != Criterion::cv) {
    return choose(FoldMoments({accurate_moments(dataset, {0, dataset.rows()}, pool)}), complete,
                  pool);
  }
  require(options.folds > 1, Subject{"cv"}, "is ", options.folds, Remedy{"Give at least 2 folds"});
  const Folds folds(dataset, {.folds = options.folds, .shuffle = options.shuffle});
  const auto read = [&](const Dataset& part, Range rows) {
    return *accurate_moments(part, rows, pool);
  };
  std::vector<FoldMoments::Shared> parts;
  for (MomentsData& sums :
       moments_by_group(dataset, folds.partition(), folds.count(), read, pool)) {
    parts.push_back(std::make_shared<const MomentsData>(std::move(sums)));
  }
  return choose(FoldMoments(std::move(parts)), complete, pool);
}

SubsetFit best_subset(std::span<const Moments> folds, const SubsetOptions& options,
                      const Execution& execution) {
  require(!folds.empty(), Subject{"folds"}, "is empty", Remedy{"Give at least one"});
  std::vector<FoldMoments::Shared> parts;
  for (const Moments& fold : folds) {
    require(fold.features() == folds[0].features() && fold.targets() == folds[0].targets(),
            Subject{"folds"}, "differ in their numbers of columns");
    parts.push_back(fold.sums());
  }
  ThreadPool pool(execution);
  return choose(FoldMoments(std::move(parts)), checked(options, folds[0].features()), pool);
}

}  // namespace gramfit

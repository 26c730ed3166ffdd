#include "gramfit/cross_validation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "descent/column_view.hpp"
#include "descent/moments_view.hpp"
#include "descent/sharpen.hpp"
#include "direct/dual.hpp"
#include "direct/ladder.hpp"
#include "model/objective.hpp"
#include "model/solve.hpp"
#include "moments/accumulate.hpp"
#include "selection/folds.hpp"
#include "selection/grid.hpp"
#include "selection/leave_one_out.hpp"

namespace gramfit {
namespace detail {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

bool is_ridge(const Options& options) { return options.penalty.kind == Penalty::Kind::ridge; }

Point as_point(const Solution& model) {
  Point point{{},
              model.coef,
              Extended::sum(model.intercept, model.correction),
              model.iterations,
              model.accuracy};
  for (Index j = 0; j < std::ssize(model.coef); ++j) point.columns.push_back(j);
  return point;
}

double test_error(const Sums& test, Index target, const Point& point) {
  if (test.rows == 0) return kNaN;
  const ExtendedVector coef(point.coef(test.features()));
  const double bias = (test.target_mean(target) - dot(coef, test.mean) - point.intercept).high;
  return std::max((test.residual_squares(target, coef) / test.weight).high, 0.0) + bias * bias;
}

/// Scores models on rows of the data.
class TestRows {
 public:
  TestRows(const Dataset& data, const RowSet& rows)
      : data_(data),
        span_(rows.empty() ? Range{0, 0} : Range{rows.front().begin, rows.back().end}),
        weights_(weights_on(data, rows)) {
    if (data.has_integers_beyond(kLargeBits, span_)) origin_ = data.sample(span_).medians;
  }

  std::vector<double> operator()(Index target, std::span<const Point> points) const {
    const Index n = span_.size();
    const Index p = data_.features();
    const double* origin = origin_.empty() ? nullptr : origin_.data();
    Array y(padded(n));
    data_.y().read_columns(span_, {target, target + 1}, origin != nullptr ? origin + p : nullptr,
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
      data_.x().multiply(span_, {0, p}, origin, {coefs.data(), p, some.size()},
                         {fitted.data(), n, some.size()});
      for (Index k = 0; k < some.size(); ++k) {
        Extended intercept = points[some.begin + k].intercept;
        if (origin != nullptr) {
          intercept += dot({origin, nullptr}, {&coefs[k * p], nullptr}, p) - origin[p + target];
        }
        double squares = 0;
        double total = 0;
        for (Index i = 0; i < n; ++i) {
          const double weight = weights_[span_.begin + i];
          const double residual = y[i] - intercept.high - fitted[k * n + i];
          squares += weight > 0 ? weight * residual * residual : 0;
          total += weight;
        }
        errors.push_back(total > 0 ? squares / total : kNaN);
      }
    }
    return errors;
  }

 private:
  const Dataset& data_;
  Range span_;
  Array weights_;
  /// Empty, or what to take from each column of [X y] before large integers are rounded.
  std::vector<double> origin_;
};

/// The table of errors, filled in fold by fold, and the choice that follows from it.
class Contest {
 public:
  using Scorer = std::function<std::vector<double>(Index, std::span<const Point>)>;

  Contest(const CoordinateView& whole, const Options& options, const Search& search, Index folds,
          Team& team)
      : options_(options),
        rule_(search.rule),
        ratios_(search.l1_ratios),
        targets_(whole.statistics().targets()),
        folds_(folds),
        convergence_(folds),
        team_(team) {
    if (ratios_.empty()) ratios_.push_back(options.penalty.l1_ratio);
    for (Index r = 0; r < std::ssize(ratios_); ++r) {
      const std::vector<double> alphas = alphas_of(search.grid, whole, with_ratio(r), team);
      result_.alphas.insert(result_.alphas.end(), alphas.begin(), alphas.end());
      count_ = std::ssize(alphas);
    }
    const Index cells = std::ssize(result_.alphas) * folds;
    require_memory(2 * static_cast<double>(cells), text("A table of ", cells, " errors"),
                   "Use fewer alphas or folds.");
    result_.errors.resize(cells);
  }

  [[nodiscard]] std::span<const double> alphas() const { return result_.alphas; }

  void score_paths(Index fold, const CoordinateView& train, const Scorer& score) {
    for (Index r = 0; r < std::ssize(ratios_); ++r) {
      for (Index t = 0; t < targets_; ++t) {
        const auto own = alphas().subspan(r * count_, count_);
        record(fold, r * count_, t, descend_path(train, t, with_ratio(r), own, team_), score);
      }
    }
  }

  void score_fits(Index fold, const std::function<Fit(const Options&)>& fit, const Scorer& score) {
    Options options = options_;
    for (Index k = 0; k < count_; ++k) {
      team_.poll();
      options.penalty.alpha = result_.alphas[k];
      const Fit fitted = fit(options);
      for (Index t = 0; t < targets_; ++t) {
        record(fold, k, t, std::vector{as_point(fitted.targets[t])}, score);
      }
    }
  }

  /// Takes each alpha's mean and standard error from the folds.
  void average() {
    for (Index k = 0; k < std::ssize(result_.alphas); ++k) {
      std::vector<double> errors(&result_.errors[k * folds_], &result_.errors[k * folds_] + folds_);
      std::erase_if(errors, [](double error) { return std::isnan(error); });
      require(!errors.empty(),
              "no split of cv tests on a row of positive weight; give other splits");
      const auto count = static_cast<double>(errors.size());
      double mean = 0;
      double spread = 0;
      for (const double error : errors) mean += error / count;
      for (const double error : errors) spread = std::hypot(spread, error - mean);
      result_.mean_errors.push_back(mean);
      result_.standard_errors.push_back(count > 1 ? spread / std::sqrt(count * (count - 1)) : 0);
    }
  }

  /// Takes them from each row's error instead.
  void average(std::span<const ErrorSums> sums, const Statistics& whole, double unit) {
    const double scale = unit * unit / static_cast<double>(targets_);
    for (const ErrorSums& each : sums) {
      const double mean = each.first / whole.weight;
      const double variance = std::max(each.second / whole.weight - mean * mean, 0.0);
      result_.mean_errors.push_back(scale * mean);
      result_.standard_errors.push_back(scale *
                                        std::sqrt(variance / static_cast<double>(whole.rows - 1)));
    }
    result_.errors = result_.mean_errors;
  }

  Selection finish(const std::function<Fit(const Options&)>& fit) {
    const std::vector<double>& mean = result_.mean_errors;
    Index best = std::ranges::min_element(mean) - mean.begin();
    const Index r = best / count_;
    const double limit = mean[best] + result_.standard_errors[best];
    for (Index k = r * count_; k < (r + 1) * count_ && rule_ == Rule::one_standard_error; ++k) {
      if (mean[k] <= limit && result_.alphas[k] > result_.alphas[best]) best = k;
    }
    Options chosen = with_ratio(r);
    chosen.penalty.alpha = result_.alpha = result_.alphas[best];
    result_.l1_ratio = ratios_[r];
    result_.fit = fit(chosen);
    for (const Convergence& each : convergence_) note(result_.convergence, each);
    return std::move(result_);
  }

 private:
  [[nodiscard]] Options with_ratio(Index r) const {
    Options options = options_;
    options.penalty.l1_ratio = ratios_[r];
    return options;
  }

  void record(Index fold, Index first, Index target, std::span<const Point> points,
              const Scorer& score) {
    note(convergence_[fold], convergence_of(points, options_.descent));
    for (Index k = first; const double error : score(target, points)) {
      result_.errors[k++ * folds_ + fold] += error / static_cast<double>(targets_);
    }
  }

  const Options& options_;
  Rule rule_;
  std::vector<double> ratios_;
  Index targets_;
  Index folds_;
  /// Of alphas, for each ratio.
  Index count_ = 0;
  std::vector<Convergence> convergence_;
  Selection result_;
  Team& team_;
};

void require_training(Index rows, Index fold) {
  require(rows > 0, "split ", fold,
          " of cv trains on no row of positive weight; give other splits");
}

void require_sharp(const Sums& sums, const Fit& fit) {
  for (const Solution& model : fit.targets) {
    if (is_blurred(sums.squared_terms(model.coef) + model.tss, model.rss)) throw Blurred();
  }
}

Contest contest_on_moments(const FoldSums& sums, bool provisional, const Options& options,
                           const Search& search, Team& team) {
  require_observations(sums.total()->rows);
  Contest contest(MomentsView(*sums.total(), options.fit_intercept, team, provisional), options,
                  search, sums.count(), team);
  team.run(sums.count(), [&](Index fold, int /*worker*/) {
    const auto train = std::make_shared<const Sums>(sums.train(fold));
    require_training(train->rows, fold);
    const auto score = [&](Index target, std::span<const Point> points) {
      std::vector<double> errors;
      for (const Point& point : points)
        errors.push_back(test_error(sums.test(fold), target, point));
      return errors;
    };
    if (is_ridge(options)) {
      const auto ridge = [&](const Options& each) {
        Fit fit = solve(train, each, team);
        if (provisional) require_sharp(*train, fit);
        return fit;
      };
      contest.score_fits(fold, ridge, score);
    } else {
      contest.score_paths(fold, MomentsView(*train, options.fit_intercept, team, provisional),
                          score);
    }
  });
  contest.average();
  return contest;
}

Contest contest_on_columns(const Dataset& data, std::span<const Fold> folds, const Options& options,
                           const Search& search, Team& team) {
  Contest contest(ColumnView(data, options.fit_intercept, team), options, search, std::ssize(folds),
                  team);
  team.run(std::ssize(folds), [&](Index fold, int /*worker*/) {
    const Array weights = weights_on(data, folds[fold].train);
    require_training(std::ssize(weights) - std::ranges::count(weights, 0.0), fold);
    const Dataset train(data, column(weights.data(), data.rows()));
    const TestRows score(data, folds[fold].test);
    Options weakest = options;
    weakest.penalty.alpha = std::ranges::min(contest.alphas());
    if (!is_ridge(options)) {
      contest.score_paths(fold, ColumnView(train, options.fit_intercept, team), score);
    } else if (data.x().sparse() != nullptr || weakest.penalty.alpha == 0) {
      contest.score_fits(
          fold, [&](const Options& each) { return solve(train, each, team); }, score);
    } else {
      Dual dual(train, weakest, team);
      contest.score_fits(
          fold, [&](const Options& each) { return dual.solve(each.penalty.alpha); }, score);
    }
  });
  contest.average();
  return contest;
}

/// The final fit, which reads the data again only where sums in double would cost it digits.
Selection finish(Contest contest, const Dataset& data, const FoldSums::Shared& sums, Team& team) {
  return contest.finish([&](const Options& chosen) {
    const bool serves =
        sums &&
        (!is_smooth(chosen.penalty) ||
         Factor::plain(ModelSums(*sums, chosen.fit_intercept).system(chosen.penalty), team));
    if (serves) {
      if (Fit fit = solve(sums, chosen, team); !is_nearly_exact(*sums, fit)) return fit;
    }
    return solve(data, chosen, team);
  });
}

Selection select_by_leaving_one_out(const Dataset& data, const Options& options,
                                    const Search& search, Team& team) {
  const auto order = static_cast<double>(std::min(data.rows(), data.features()));
  require_memory(8 * order * order,
                 text("Leave-one-out on ", data.rows(), " rows of ", data.features(), " columns"),
                 "Give cv a number of folds.");
  FoldSums::Shared sums;
  std::unique_ptr<CoordinateView> view;
  if (data.features() + 1 < data.rows()) {
    sums = std::make_shared<Sums>(accumulate(data, {0, data.rows()}, Precision::plain, team));
    require_observations(sums->rows);
    view = std::make_unique<MomentsView>(*sums, options.fit_intercept, team);
  } else {
    view = std::make_unique<ColumnView>(data, options.fit_intercept, team);
  }
  const Statistics& whole = view->statistics();
  require(whole.rows > 1, "leave-one-out needs at least 2 rows, but X has 1 (n_samples=1)");
  Contest contest(*view, options, search, 1, team);
  require(
      std::ranges::min(contest.alphas()) > 0,
      "alphas holds 0; for leave-one-out each must be above zero, or give cv a number of folds");
  const double squares =
      *std::max_element(whole.squares.end() - data.targets(), whole.squares.end());
  const double unit = squares > 0 ? std::sqrt(squares / whole.weight) : 1;
  contest.average(leave_one_out(data, sums.get(), options, contest.alphas(), unit, team), whole,
                  unit);
  return finish(std::move(contest), data, sums, team);
}

void check(const Options& options, const Search& search, Index features) {
  check_search(options, search.grid, features);
  require(search.l1_ratios.empty() || !is_ridge(options), "ridge takes no l1_ratio");
  Options each = options;
  for (const double ratio : search.l1_ratios) {
    each.penalty.l1_ratio = ratio;
    check_options(each, features);
  }
}

}  // namespace
}  // namespace detail

Selection cross_validate(const Data& data, const Options& options, const Search& search,
                         const Execution& execution) {
  using namespace detail;
  Team team(execution);
  const Dataset dataset(data);
  check(options, search, dataset.features());
  if (is_ridge(options) && search.splits.empty() && search.folds == Search::kLeaveOneOut) {
    return select_by_leaving_one_out(dataset, options, search, team);
  }
  const std::vector<Fold> folds = folds_of(dataset, search);
  const auto count = static_cast<double>(folds.size());
  const double cells = (4 * count + 16) * std::pow(dataset.features(), 2);
  return in_enough_precision([&](Precision precision) {
    const bool plain = precision == Precision::plain;
    if (plain &&
        (!fits_in_memory(cells) || !prefers_moments(dataset, count * kPassesOfPath, team))) {
      return finish(contest_on_columns(dataset, folds, options, search, team), dataset, {}, team);
    }
    require_memory(cells, text("The cross-products of ", count, " folds"), "Use fewer folds.");
    const FoldSums sums = FoldSums::of(dataset, folds, precision, team);
    return finish(contest_on_moments(sums, plain, options, search, team), dataset, sums.total(),
                  team);
  });
}

Selection cross_validate(std::span<const Moments> folds, const Options& options,
                         const Search& search, const Execution& execution) {
  using namespace detail;
  Team team(execution);
  require(folds.size() >= 2, "cross-validation needs at least 2 folds, but has ", folds.size());
  check(options, search, folds.front().features());
  std::vector<FoldSums::Shared> parts;
  for (const Moments& fold : folds) {
    require(
        fold.features() == folds.front().features() && fold.targets() == folds.front().targets(),
        "fold ", parts.size(), " has other columns than fold 0; give all the same columns");
    parts.push_back(fold.sums());
  }
  const FoldSums sums(std::move(parts));
  return contest_on_moments(sums, false, options, search, team).finish([&](const Options& chosen) {
    return solve(sums.total(), chosen, team);
  });
}

}  // namespace gramfit

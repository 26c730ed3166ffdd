// Paths against the optimality conditions, and cross-validation against refitting by hand.
#include "problems.hpp"
#include "sample.hpp"

using namespace gramfit;
using namespace testing;

namespace {

using Rows = std::vector<Index>;

Rows rows_from(Index first, Index end, Index step = 1) {
  Rows rows;
  for (Index row = first; row < end; row += step) rows.push_back(row);
  return rows;
}

/// The first folds take the rows left over.
std::vector<Rows> consecutive_folds(Index rows, Index count) {
  const auto start = [&](Index fold) { return rows / count * fold + std::min(fold, rows % count); };
  std::vector<Rows> folds(count);
  for (Index fold = 0; fold < count; ++fold) folds[fold] = rows_from(start(fold), start(fold + 1));
  return folds;
}

Options at(Options options, double alpha) {
  options.penalty.alpha = alpha;
  return options;
}

Solution point(const Path& path, Index k) {
  const Index cols = std::ssize(path.coefs) / std::ssize(path.alphas);
  const auto first = path.coefs.begin() + k * cols;
  return {.coef = Values(first, first + cols), .intercept = path.intercepts[k]};
}

void check_by_refitting(const Selection& chosen, const Sample& sample, const Options& options,
                        const std::vector<Rows>& folds) {
  Values errors;
  Values means;
  for (const double alpha : chosen.alphas) {
    double sum = 0;
    double total = 0;
    for (const Rows& test : folds) {
      errors.push_back(sample.error(solve(sample.without(test).data(), at(options, alpha)), test));
      for (const Index row : test) {
        sum += sample.weight(row) * errors.back();
        total += sample.weight(row);
      }
    }
    means.push_back(sum / total);
  }
  CHECK_NEAR(chosen.errors, errors, 1e-6);
  CHECK_NEAR(chosen.mean_errors, means, 1e-6);
  CHECK(chosen.alpha == chosen.alphas[std::ranges::min_element(means) - means.begin()]);
  CHECK_LT(sample.kkt_residual(chosen.fit.targets.at(0), at(options, chosen.alpha)), 1e-7);
}

}  // namespace

// The slope is (23/6 - alpha) / (35/12).
TEST_CASE("the path of one column is a line") {
  const Path path = fit_path(y_on(kA), {Penalty::lasso(0)}, {.count = 3, .eps = 0.01});
  CHECK_NEAR(path.alphas, {23.0 / 6, 23.0 / 60, 23.0 / 600});
  CHECK_NEAR(path.coefs, {0, 0.9 * kSlope, 0.99 * kSlope});
  CHECK_NEAR(path.intercepts, {4, 4 - 3.15 * kSlope, 4 - 3.465 * kSlope});
}

TEST_CASE("every point of a path is optimal") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
    const Options options{Penalty::elastic_net(0, 0.8)};
    const Path path = fit_path(sample.data(), options, {.count = 6, .eps = 0.03});
    REQUIRE(path.alphas.size() == 6);
    CHECK(path.convergence.stop == Stop::converged);
    for (Index k = 0; k < 6; ++k) {
      CAPTURE(k);
      CHECK_LT(sample.kkt_residual(point(path, k), at(options, path.alphas[k])), 1e-7);
    }
    // It starts at the least alpha that leaves every column out.
    CHECK(point(path, 0).coef == Values(sample.cols()));
    CHECK(sample.kkt_residual(point(path, 0), at(options, 0.99 * path.alphas[0])) > 1e-5);
  }
}

TEST_CASE("a path from moments sorts the given alphas") {
  const Sample& sample = samples().front();
  const Options options{Penalty::lasso(0)};
  const Path path = fit_path(Moments::from_data(sample.data()), options, {{0.01, 0.3}});
  CHECK(path.alphas == Values{0.3, 0.01});
  CHECK_LT(sample.kkt_residual(point(path, 1), at(options, 0.01)), 1e-7);
}

TEST_CASE("cross validation equals refitting") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
    std::vector<Rows> folds(3);
    for (Index row = 0; const std::int32_t fold : assign_folds(sample.data(), {3})) {
      folds.at(fold).push_back(row++);
    }
    const auto check = [&](const Options& options, const Values& alphas) {
      CAPTURE(alphas[0]);
      const Search search{.grid = {alphas}, .folds = 3};
      check_by_refitting(cross_validate(sample.data(), options, search), sample, options, folds);
    };
    check({Penalty::lasso(0)}, {0.3, 0.05});
    check({Penalty::ridge(0)}, {1000, 30});
  }
}

TEST_CASE("folds are the same in chunks and skip weightless rows") {
  const Sample& sample = samples().front();
  const auto whole = assign_folds(sample.data(), {4});
  // The weights are 1, 2, 0, so 20 of the first 30 rows count.
  const auto later = assign_folds(sample.part(30, 60), {.folds = 4, .first_row = 20});
  CHECK(std::ranges::equal(later, std::span(whole).subspan(30, 60)));
  CHECK(std::ranges::is_permutation(std::array{whole[0], whole[1], whole[3], whole[4]},
                                    std::array{0, 1, 2, 3}));
  const auto runs = assign_folds(y_on(kA), {.folds = 4, .consecutive_rows = 6});
  CHECK(std::ranges::equal(runs, std::array{0, 0, 1, 1, 2, 3}));
  CHECK_ERROR(InvalidInput, "a group from 0 to 2", MomentsReader().read_groups(y_on(kA), runs, 3));
}

TEST_CASE("each target gets its own alpha") {
  const Values y{1, 3, 2, 5, 4, 9, 1e6, 3e6, 2e6, 5e6, 4e6, 9e6};
  const Selection chosen =
      cross_validate({column(kA), col_major(y.data(), 6, 2)}, {Penalty::lasso(0)}, {.folds = 3});
  const Selection alone = cross_validate(y_on(kA), {Penalty::lasso(0)}, {.folds = 3});
  CHECK_NEAR(chosen.choices.at(1).alpha, 1e6 * alone.alpha);
  CHECK_NEAR(chosen.fit.targets.at(1).coef[0], 1e6 * alone.fit.targets[0].coef[0]);
  CHECK_NEAR(chosen.target_errors, {alone.target_errors[0], 1e12 * alone.target_errors[0]});
}

TEST_CASE("cross validation takes any splits") {
  const Sample& sample = samples().front();
  Options options{Penalty::elastic_net(0, 0.5)};
  options.penalty.standardize = true;
  const std::vector<Rows> alternating{rows_from(0, 301, 2), rows_from(1, 301, 2)};
  const std::vector<Rows> overlapping{rows_from(0, 200), rows_from(150, 301, 2)};
  for (const auto& folds : {alternating, overlapping}) {
    CAPTURE(folds[0].size());
    const Search search{.grid = {.count = 4}, .splits = {{folds[0]}, {folds[1]}}};
    check_by_refitting(cross_validate(sample.data(), options, search), sample, options, folds);
  }
}

TEST_CASE("cross validation takes the moments of each fold") {
  const Sample& sample = samples().front();
  const auto folds = consecutive_folds(sample.rows(), 4);
  std::vector<Moments> moments;
  moments.reserve(folds.size());
  for (const Rows& rows : folds) {
    moments.push_back(Moments::from_data(sample.part(rows.front(), std::ssize(rows))));
  }
  const Options options{Penalty::lasso(0)};
  check_by_refitting(cross_validate(moments, options, {{.count = 4}}), sample, options, folds);
}

TEST_CASE("leaving one out equals refitting") {
  for (const Sample& sample : {Sample(31, 5), Sample(19, 131)}) {
    CAPTURE(sample);
    const Options options{Penalty::ridge(0)};
    const Search search{.grid = {{0.5, 40}}, .folds = Search::kLeaveOneOut};
    Values expected;
    for (const double alpha : search.grid.alphas) {
      double squares = 0;
      double total = 0;
      for (Index i = 0; i < sample.rows(); ++i) {
        const double weight = sample.weight(i);
        if (weight == 0) continue;
        const Rows row{i};
        const Solution model = solve(sample.without(row).data(), at(options, alpha));
        squares += weight * sample.error(model, row);
        total += weight;
      }
      expected.push_back(squares / total);
    }
    CHECK_NEAR(cross_validate(sample.data(), options, search).mean_errors, expected, 1e-9);
  }
}

TEST_CASE("the one standard error rule takes the largest alpha in reach") {
  const Selection chosen =
      cross_validate(samples().front().data(), {Penalty::lasso(0)},
                     {.grid = {.count = 30}, .folds = 2, .rule = Rule::one_standard_error});
  const Values& means = chosen.mean_errors;
  const Index best = std::ranges::min_element(means) - means.begin();
  // The standard error of two values is half their distance.
  const double limit =
      means[best] + std::abs(chosen.errors[2 * best] - chosen.errors[2 * best + 1]) / 2;
  const Index first =
      std::ranges::find_if(means, [&](double mean) { return mean <= limit; }) - means.begin();
  CHECK(first < best);
  CHECK(chosen.alpha == chosen.alphas[first]);
}

TEST_CASE("threads change no bit of a search") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
    const Search search{.grid = {.count = 4, .eps = 0.1}, .l1_ratios = {0.5, 1}, .folds = 3};
    const Selection one = cross_validate(sample.data(), {Penalty::lasso(0)}, search, {1});
    const Selection many = cross_validate(sample.data(), {Penalty::lasso(0)}, search, {3});
    CHECK(many.errors == one.errors);
    CHECK(many.fit.targets[0].coef == one.fit.targets[0].coef);
  }
}

TEST_CASE("bad searches") {
  const Data data = y_on(kA, kB);
  const Options lasso{Penalty::lasso(0)};
  const Rows outside{6};
  CHECK_ERROR(InvalidInput, "no penalty", fit_path(data, {}));
  CHECK_ERROR(InvalidInput, "alphas holds -1", fit_path(data, lasso, {{-1.0}}));
  CHECK_ERROR(InvalidInput, "at least 2 folds", cross_validate(data, lasso, {.folds = 1}));
  CHECK_ERROR(InvalidInput, "fewer folds", cross_validate(data, lasso, {.folds = 7}));
  CHECK_ERROR(InvalidInput, "row 6", cross_validate(data, lasso, {.splits = {{outside}}}));
}

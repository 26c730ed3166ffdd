// The iterative solvers, against exact answers and the optimality conditions.
#include "problems.hpp"
#include "sample.hpp"

using namespace gramfit;
using namespace testing;

namespace {

/// The default `tol`.
constexpr double kOptimal = 1e-7;

void check_optimal(const Sample& sample, const Options& options) {
  const Solution model = solve(sample.data(), options);
  CHECK(model.stop != Stop::max_iter);
  CHECK_BELOW(sample.slope_left(model, options), kOptimal);
}

ChunkSource in_chunks(const Sample& sample, Index size) {
  return [&sample, size](const auto& take) {
    for (Index first = 0; first < sample.rows(); first += size) {
      take(sample.part(first, std::min(size, sample.rows() - first)));
    }
  };
}

}  // namespace

TEST(the_judge_of_optimality_sees_a_wrong_model) {
  const Sample& sample = samples().front();
  const Options options{.penalty = Penalty::lasso(0.05)};
  const Solution model = solve(sample.data(), options);
  CHECK(sample.slope_left(model, {.penalty = Penalty::lasso(0.0501)}) > 10 * kOptimal);
  Solution shifted = model;
  shifted.intercept += 1e-4;
  CHECK(sample.slope_left(shifted, options) > 10 * kOptimal);
}

TEST(the_lasso_of_one_column_is_a_soft_threshold) {
  for (const Solver solver : {Solver::coordinate_descent, Solver::gradient_descent}) {
    const Fit result = fit(y_on(kA), {.penalty = Penalty::lasso(1), .solver = solver});
    CHECK_NEAR({result.targets[0].coef[0], result.targets[0].intercept}, {34.0 / 35, 0.6}, 1e-7);
    CHECK(result.solver == solver && result.targets[0].stop == Stop::converged);
    const Solution empty = solve(y_on(kA), {.penalty = Penalty::lasso(4), .solver = solver});
    CHECK(empty.coef[0] == 0 && empty.intercept == 4 && empty.rank == 0);
  }
}

// The columns differ by a vector d with d'a = 0, d'y = 3 and d'd = 4, so the problem separates.
TEST(the_lasso_reaches_its_optimum_on_nearly_equal_columns) {
  for (const double gap : {0x1p-6, kTinyGap}) {
    const Six near{1 + gap, 2 - gap, 3, 4, 5 - gap, 6 + gap};
    const double alpha = gap / 8;
    const Values coef = solve(y_on(kA, near), {.penalty = Penalty::lasso(alpha)}).coef;
    CHECK_NEAR(coef[1], (3 - 12 * alpha / gap) / 4 / gap, 1e-7);
    CHECK_NEAR(coef[0] + coef[1], (23 + 6 * alpha) / 17.5, 1e-7);
  }
}

TEST(coordinate_descent_is_optimal) {
  for (const Sample& sample : samples()) {
    for (const Penalty& penalty :
         {Penalty::lasso(0.02), Penalty::elastic_net(0.05, 0.5), Penalty::ridge(300)}) {
      check_optimal(sample, {.penalty = penalty, .solver = Solver::coordinate_descent});
    }
  }
}

TEST(coordinate_descent_is_optimal_under_every_option) {
  for (const Sample& sample : samples()) {
    Options options{.penalty = Penalty::elastic_net(0.1, 0.9), .fit_intercept = false};
    check_optimal(sample, options);
    options.fit_intercept = true;
    options.penalty.standardize = true;
    options.penalty.factors.assign(sample.cols(), 1);
    options.penalty.factors[1] = 0;
    options.penalty.factors[4] = 2.5;
    check_optimal(sample, options);
    options.penalty.positive = true;
    check_optimal(sample, options);
  }
}

TEST(gradient_descent_is_optimal) {
  for (const Sample& sample : samples()) {
    for (const Penalty& penalty : {Penalty::ridge(300), Penalty::elastic_net(0.2, 0.3)}) {
      check_optimal(sample, {.penalty = penalty, .solver = Solver::gradient_descent});
    }
  }
}

TEST(ridge_is_optimal_by_conjugate_gradients_and_by_default) {
  for (const Sample& sample : samples()) {
    for (const Solver solver : {Solver::conjugate_gradient, Solver::automatic}) {
      check_optimal(sample, {.penalty = Penalty::ridge(30), .solver = solver});
    }
  }
}

TEST(threads_change_no_bit_of_a_descent) {
  // Each is large enough that one product makes several tasks.
  for (const Sample& sample : {Sample(20'000, 500, Sample::Storage::sparse), Sample(200, 3000)}) {
    for (const Options& options :
         {Options{Penalty::lasso(0.05)},
          Options{Penalty::ridge(1e4), true, Solver::conjugate_gradient}}) {
      const Solution many = solve(sample.data(), options, {.threads = 3});
      CHECK_BELOW(sample.slope_left(many, options), kOptimal);
      CHECK(many.coef == solve(sample.data(), options, {.threads = 1}).coef);
    }
  }
}

TEST(descent_finds_least_squares_in_any_units) {
  const Six tiny = rescaled(kA, 1e-9);
  const Six huge = rescaled(kB, 1e9);
  for (const Solver solver :
       {Solver::gradient_descent, Solver::coordinate_descent, Solver::conjugate_gradient}) {
    const Solution model = solve(y_on(tiny, huge), {.solver = solver});
    CHECK_NEAR(model.coef[0], 1e9 * 673 / 552, 1e-6);
    CHECK_NEAR(model.coef[1], -1e-9 * 167 / 552, 1e-6);
  }
}

// From zero, the gradient is -mean(a y) = -107/6 in the slope and -mean(y) = -4 in the intercept.
TEST(a_learning_rate_takes_the_textbook_step) {
  const Solution model = solve(y_on(kA), {.solver = Solver::gradient_descent,
                                          .descent = {.max_iter = 1, .learning_rate = 0.01}});
  CHECK_NEAR({model.coef[0], model.intercept}, {1.07 / 6, 0.04});
  CHECK(model.stop == Stop::max_iter && model.iterations == 1);
  CHECK_NEAR(model.cost_history, {136.0 / 12, model.rss / 12});
}

// The Hessian is [91/6, 7/2; 7/2, 1], with trace 97/6 and determinant 35/12.
TEST(too_large_a_learning_rate_is_refused_with_the_limit) {
  const Options options{.solver = Solver::gradient_descent, .descent = {.learning_rate = 1}};
  const auto error = CHECK_THROWS(Divergence, "largest stable rate", fit(y_on(kA), options));
  const double eigenvalue = 97.0 / 12 + std::sqrt(97.0 * 97 / 144 - 35.0 / 12);
  CHECK_NEAR(error.largest_stable_rate, 2 / eigenvalue, 1e-9);
}

TEST(merged_moments_give_an_optimal_lasso) {
  const Sample& sample = samples().front();
  const Moments moments =
      Moments::from_data(sample.part(0, 100)) + Moments::from_data(sample.part(100, 201));
  const Options options{.penalty = Penalty::lasso(0.05)};
  CHECK_BELOW(sample.slope_left(fit(moments, options).targets.at(0), options), kOptimal);
}

TEST(repeated_passes_are_optimal) {
  const Sample& sample = samples().front();
  for (const Options& options :
       {Options{.solver = Solver::conjugate_gradient},
        Options{.penalty = Penalty::ridge(30), .solver = Solver::conjugate_gradient},
        Options{.penalty = Penalty::lasso(0.05), .solver = Solver::gradient_descent}}) {
    const Fit result = fit_passes(in_chunks(sample, 100), options);
    CHECK(result.rows == 201 && !result.moments);
    CHECK_BELOW(sample.slope_left(result.targets.at(0), options), kOptimal);
  }
}

TEST(repeated_passes_refuse_a_faulty_source) {
  const Sample& sample = samples().front();
  const Options options{.solver = Solver::gradient_descent};
  Index rows = sample.rows();
  const ChunkSource shrinking = [&](const auto& take) { take(sample.part(0, rows--)); };
  CHECK_THROWS(InvalidInput, "same rows", fit_passes(shrinking, options));
  CHECK_THROWS(InvalidInput, "no rows", fit_passes([](const auto& /*take*/) {}, options));
  CHECK_THROWS(InvalidInput, "'gd' or 'cg'", fit_passes(in_chunks(sample, 100), {}));
}

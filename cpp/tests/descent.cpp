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
  CHECK_LT(sample.kkt_residual(model, options), kOptimal);
}

ChunkSource in_chunks(const Sample& sample, Index size) {
  return [&sample, size](const auto& take) {
    for (Index first = 0; first < sample.rows(); first += size) {
      take(sample.part(first, std::min(size, sample.rows() - first)));
    }
  };
}

}  // namespace

TEST_CASE("the KKT check rejects a wrong model") {
  const Sample& sample = samples().front();
  const Options options{.penalty = Penalty::lasso(0.05)};
  const Solution model = solve(sample.data(), options);
  CHECK(sample.kkt_residual(model, {.penalty = Penalty::lasso(0.0501)}) > 10 * kOptimal);
  Solution shifted = model;
  shifted.intercept += 1e-4;
  CHECK(sample.kkt_residual(shifted, options) > 10 * kOptimal);
}

TEST_CASE("the lasso of one column is a soft threshold") {
  for (const Solver solver : {Solver::coordinate_descent, Solver::gradient_descent}) {
    CAPTURE(solver);
    const Fit result = fit(y_on(kA), {.penalty = Penalty::lasso(1), .solver = solver});
    CHECK_NEAR({result.targets[0].coef[0], result.targets[0].intercept}, {34.0 / 35, 0.6}, 1e-7);
    CHECK(result.solver == solver);
    CHECK(result.targets[0].stop == Stop::converged);
    const Solution empty = solve(y_on(kA), {.penalty = Penalty::lasso(4), .solver = solver});
    CHECK(empty.coef[0] == 0);
    CHECK(empty.intercept == 4);
    CHECK(empty.rank == 0);
  }
}

// The columns differ by a vector d with d'a = 0, d'y = 3 and d'd = 4, so the problem separates.
TEST_CASE("the lasso reaches its optimum on nearly equal columns") {
  for (const double gap : {0x1p-6, kTinyGap}) {
    CAPTURE(gap);
    const Six near{1 + gap, 2 - gap, 3, 4, 5 - gap, 6 + gap};
    const double alpha = gap / 8;
    const Values coef = solve(y_on(kA, near), {.penalty = Penalty::lasso(alpha)}).coef;
    CHECK_NEAR(coef[1], (3 - 12 * alpha / gap) / 4 / gap, 1e-7);
    CHECK_NEAR(coef[0] + coef[1], (23 + 6 * alpha) / 17.5, 1e-7);
  }
}

TEST_CASE("coordinate descent is optimal") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
    for (const Penalty& penalty :
         {Penalty::lasso(0.02), Penalty::elastic_net(0.05, 0.5), Penalty::ridge(300)}) {
      CAPTURE(penalty);
      check_optimal(sample, {.penalty = penalty, .solver = Solver::coordinate_descent});
    }
  }
}

TEST_CASE("coordinate descent is optimal under every option") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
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

TEST_CASE("bounds clip and groups shrink the coefficients of orthogonal columns") {
  const std::vector<double> x{1, 1, 1, 1, -1, -1, -1, 1, -1, -1, -1, 1};
  const std::vector<double> y{9, -3, -1, -5};  // 3, 4 and 2 times the columns
  const Data data{row_major(x.data(), 4, 3), column(y.data(), 4)};
  Options options{.penalty = {.lower = {3.5, 0, 0}, .upper = {5, 5, 1}}};
  std::vector<double> coef = fit(data, options).targets.front().coef;
  CHECK(coef[0] == 3.5);
  CHECK(std::abs(coef[1] - 4) < 1e-9);
  CHECK(coef[2] == 1);
  options.penalty = Penalty::lasso(2.5 / std::sqrt(2.0));
  options.penalty.groups = {0, 0, 1};
  coef = fit(data, options).targets.front().coef;
  CHECK(std::abs(coef[0] - 1.5) < 1e-7);
  CHECK(std::abs(coef[1] - 2) < 1e-7);
  options.penalty.groups = {0, 0, 3};
  CHECK_THROWS_AS(fit(data, options), InvalidInput);
}

TEST_CASE("gradient descent is optimal") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
    for (const Penalty& penalty : {Penalty::ridge(300), Penalty::elastic_net(0.2, 0.3)}) {
      CAPTURE(penalty);
      check_optimal(sample, {.penalty = penalty, .solver = Solver::gradient_descent});
    }
  }
}

TEST_CASE("ridge is optimal by conjugate gradients and by default") {
  for (const Sample& sample : samples()) {
    CAPTURE(sample);
    for (const Solver solver : {Solver::conjugate_gradient, Solver::automatic}) {
      CAPTURE(solver);
      check_optimal(sample, {.penalty = Penalty::ridge(30), .solver = solver});
    }
  }
}

TEST_CASE("threads change no bit of a descent") {
  // Each is large enough that one product makes several tasks.
  for (const Sample& sample : {Sample(20'000, 500, Sample::Storage::sparse), Sample(200, 3000)}) {
    CAPTURE(sample);
    for (const Options& options :
         {Options{Penalty::lasso(0.05)},
          Options{Penalty::ridge(1e4), true, Solver::conjugate_gradient}}) {
      CAPTURE(options.penalty);
      CAPTURE(options.solver);
      const Solution many = solve(sample.data(), options, {.threads = 3});
      CHECK_LT(sample.kkt_residual(many, options), kOptimal);
      CHECK(many.coef == solve(sample.data(), options, {.threads = 1}).coef);
    }
  }
}

TEST_CASE("descent finds least squares in any units") {
  const Six tiny = rescaled(kA, 1e-9);
  const Six huge = rescaled(kB, 1e9);
  for (const Solver solver :
       {Solver::gradient_descent, Solver::coordinate_descent, Solver::conjugate_gradient}) {
    CAPTURE(solver);
    const Solution model = solve(y_on(tiny, huge), {.solver = solver});
    CHECK_NEAR(model.coef[0], 1e9 * 673 / 552, 1e-6);
    CHECK_NEAR(model.coef[1], -1e-9 * 167 / 552, 1e-6);
  }
}

// From zero, the gradient is -mean(a y) = -107/6 in the slope and -mean(y) = -4 in the intercept.
TEST_CASE("a learning rate takes the textbook step") {
  const Solution model = solve(y_on(kA), {.solver = Solver::gradient_descent,
                                          .descent = {.max_iter = 1, .learning_rate = 0.01}});
  CHECK_NEAR({model.coef[0], model.intercept}, {1.07 / 6, 0.04});
  CHECK(model.stop == Stop::max_iter);
  CHECK(model.iterations == 1);
  CHECK_NEAR(model.cost_history, {136.0 / 12, model.rss / 12});
}

// The Hessian is [91/6, 7/2; 7/2, 1], with trace 97/6 and determinant 35/12.
TEST_CASE("too large a learning rate is refused with the limit") {
  const Options options{.solver = Solver::gradient_descent, .descent = {.learning_rate = 1}};
  const auto error = CHECK_ERROR(Divergence, "largest stable rate", fit(y_on(kA), options));
  const double eigenvalue = 97.0 / 12 + std::sqrt(97.0 * 97 / 144 - 35.0 / 12);
  CHECK_NEAR(error.largest_stable_rate, 2 / eigenvalue, 1e-9);
}

TEST_CASE("merged moments give an optimal lasso") {
  const Sample& sample = samples().front();
  const Moments moments =
      Moments::from_data(sample.part(0, 100)) + Moments::from_data(sample.part(100, 201));
  const Options options{.penalty = Penalty::lasso(0.05)};
  CHECK_LT(sample.kkt_residual(fit(moments, options).targets.at(0), options), kOptimal);
}

TEST_CASE("repeated passes are optimal") {
  const Sample& sample = samples().front();
  for (const Options& options :
       {Options{.solver = Solver::conjugate_gradient},
        Options{.penalty = Penalty::ridge(30), .solver = Solver::conjugate_gradient},
        Options{.penalty = Penalty::lasso(0.05), .solver = Solver::gradient_descent}}) {
    CAPTURE(options.penalty);
    CAPTURE(options.solver);
    const Fit result = fit_passes(in_chunks(sample, 100), options);
    CHECK(result.rows == 201);
    CHECK(!result.moments);
    CHECK_LT(sample.kkt_residual(result.targets.at(0), options), kOptimal);
  }
}

TEST_CASE("repeated passes refuse a faulty source") {
  const Sample& sample = samples().front();
  const Options options{.solver = Solver::gradient_descent};
  Index rows = sample.rows();
  const ChunkSource shrinking = [&](const auto& take) { take(sample.part(0, rows--)); };
  CHECK_ERROR(InvalidInput, "same rows", fit_passes(shrinking, options));
  CHECK_ERROR(InvalidInput, "no rows", fit_passes([](const auto& /*take*/) {}, options));
  CHECK_ERROR(InvalidInput, "'gd' or 'cg'", fit_passes(in_chunks(sample, 100), {}));
}

TEST_CASE("a warm start reaches the same minimum, and at the minimum needs no sweep") {
  for (const Sample& sample : samples()) {
    Options options{.penalty = Penalty::lasso(0.05)};
    const Solution cold = solve(sample.data(), options);
    options.descent.start = cold.coef;
    CHECK(solve(sample.data(), options).iterations == 0);
    std::ranges::fill(options.descent.start, -0.1);
    check_optimal(sample, options);
  }
}

// The levels' means are 1 and 3. A penalty of 0.1 leaves a difference of 1.6, however it is split.
TEST_CASE("the lasso gives a category's lower median level the coefficient zero") {
  const Values first{1, 1, 0, 0};
  const Values second{0, 0, 1, 1};
  const Values y{0, 2, 2, 4};
  const Data data{MatrixView({column(first), column(second)}), column(y)};
  const Options options{.penalty = Penalty::lasso(0.1), .categories = {{0, 2}}};
  const Solution model = solve(data, options);
  CHECK_NEAR({model.coef[0], model.coef[1], model.intercept}, {0, 1.6, 1.2}, 1e-9);
  CHECK(model.rank == 1);
  const Path path = fit_path(data, options, {.alphas = {0.1}});
  CHECK_NEAR({path.coefs[0], path.coefs[1], path.intercepts[0]}, {0, 1.6, 1.2}, 1e-9);
}

TEST_CASE("an error keeps its subject, problem and remedy apart") {
  Diagnosis parts;
  try {
    validate({.penalty = Penalty::ridge(-1)}, 2);
  } catch (const InvalidInput& error) {
    parts = static_cast<const Diagnosis&>(error);
  }
  CHECK(parts.subject == "alpha");
  CHECK(parts.problem == "is -1");
  CHECK(parts.remedy == "It must be a finite number, zero or more");
}

// Threads change no bit of a result, and calls can be stopped.
#include <future>
#include <thread>

#include "problems.hpp"

using namespace gramfit;
using namespace testing;

namespace {

/// Rows that cost no memory, and far more time than any test has.
Data endless() {
  static const Problem few(2, 16);
  constexpr Index kRows = Index{1} << 40;
  return {strided(few.x.data(), kRows, 16, 0, 1), strided(few.y.data(), kRows, 1, 0, 0)};
}

}  // namespace

TEST_CASE("any number of threads gives the same bits") {
  const Options options{.penalty = Penalty::ridge(1e-9)};
  // Each makes several tasks: few columns, double, double-double and dual.
  for (Problem problem : {Problem(140'000, 2), Problem(16'500, 40), Problem(20'000, 12, kTinyGap),
                          Problem(48, 9000)}) {
    CAPTURE(problem);
    for (double& cell : problem.x) cell *= 0.1;  // whole numbers would sum alike in any order
    const Solution one = solve(problem.data(), options, {.threads = 1});
    const Solution many = solve(problem.data(), options, {.threads = 3});
    CHECK(many.coef == one.coef);
    CHECK(many.intercept == one.intercept);
    CHECK(many.rss == one.rss);
    const MatrixView x = problem.data().x;
    CHECK(predict(x, one, {.threads = 3}) == predict(x, one, {.threads = 1}));
  }
}

TEST_CASE("separate fits run at once") {
  const Problem problem(70'000, 3);
  const Moments shared = Moments::from_data(problem.data());
  const auto fit_both = [&](double alpha) {
    const Options options{.penalty = Penalty::ridge(alpha)};
    return std::pair{solve(problem.data(), options, {.threads = 2}).coef,
                     fit(shared, options).targets[0].coef};
  };
  const Values alphas{0, 1, 1e3, 1e6};
  std::vector<std::future<std::pair<Values, Values>>> running;
  running.reserve(alphas.size());
  for (const double alpha : alphas) {
    running.push_back(std::async(std::launch::async, fit_both, alpha));
  }
  for (std::size_t i = 0; i < alphas.size(); ++i) {
    CAPTURE(alphas[i]);
    CHECK(running[i].get() == fit_both(alphas[i]));
  }
}

TEST_CASE("a fit can be interrupted from the calling thread") {
  for (const int threads : {1, 3}) {
    CAPTURE(threads);
    std::thread::id asker;
    const auto stop = [&] {
      asker = std::this_thread::get_id();
      return true;
    };
    CHECK_ERROR(Interrupted, "interrupted", fit(endless(), {}, {threads, stop}));
    CHECK(asker == std::this_thread::get_id());
  }
}

TEST_CASE("an exception from the callback reaches the caller") {
  const auto stop = []() -> bool { throw std::domain_error("the caller's own"); };
  for (const int threads : {1, 3}) {
    CAPTURE(threads);
    CHECK_ERROR(std::domain_error, "own", Moments::from_data(endless(), {threads, stop}));
  }
}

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

TEST(any_number_of_threads_gives_the_same_bits) {
  const Options options{.penalty = Penalty::ridge(1e-9)};
  // Each makes several tasks: thin, plain, extended and dual.
  for (Problem problem : {Problem(140'000, 2), Problem(16'500, 40), Problem(20'000, 12, kTinyGap),
                          Problem(48, 9000)}) {
    for (double& cell : problem.x) cell *= 0.1;  // whole numbers would sum alike in any order
    const Solution one = solve(problem.data(), options, {.threads = 1});
    const Solution many = solve(problem.data(), options, {.threads = 3});
    CHECK(many.coef == one.coef && many.intercept == one.intercept && many.rss == one.rss);
    const MatrixView x = problem.data().x;
    CHECK(predict(x, one, {.threads = 3}) == predict(x, one, {.threads = 1}));
  }
}

TEST(separate_fits_run_at_once) {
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
  for (std::size_t i = 0; i < alphas.size(); ++i) CHECK(running[i].get() == fit_both(alphas[i]));
}

TEST(a_fit_can_be_interrupted_from_the_calling_thread) {
  for (const int threads : {1, 3}) {
    std::thread::id asker;
    const auto stop = [&] {
      asker = std::this_thread::get_id();
      return true;
    };
    CHECK_THROWS(Interrupted, "interrupted", fit(endless(), {}, {threads, stop}));
    CHECK(asker == std::this_thread::get_id());
  }
}

TEST(an_exception_from_the_callback_reaches_the_caller) {
  const auto stop = []() -> bool { throw std::domain_error("the caller's own"); };
  for (const int threads : {1, 3}) {
    CHECK_THROWS(std::domain_error, "own", Moments::from_data(endless(), {threads, stop}));
  }
}

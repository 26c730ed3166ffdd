// Runs every test, or those whose names contain the first argument.
#include <algorithm>
#include <cstdlib>
#include <exception>
#include <gramfit/gramfit.hpp>
#include <iostream>
#include <string_view>
#include <vector>

#include "testing.hpp"

namespace {

constexpr int kSkipped = 77;

struct Test {
  std::string_view name;
  void (*body)();
};

std::vector<Test>& tests() {
  static std::vector<Test> all;
  return all;
}

std::string forced_instruction_set() {
  const char* name = std::getenv("GRAMFIT_ISA");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return name == nullptr ? "" : name;
}

}  // namespace

bool testing::add(const char* name, void (*body)()) noexcept {
  tests().push_back({name, body});
  return true;
}

TEST(the_instruction_set_is_the_forced_one_or_else_the_fastest) {
  const std::string forced = forced_instruction_set();
  const auto runnable = gramfit::instruction_sets();
  CHECK(gramfit::instruction_set() == (forced.empty() ? runnable.back() : forced));
}

int main(int argc, char** argv) {
  const std::string forced = forced_instruction_set();
  const auto runnable = gramfit::instruction_sets();
  if (!forced.empty() && std::count(runnable.begin(), runnable.end(), forced) == 0) {
    std::cout << "This CPU cannot run " << forced << '\n';
    return kSkipped;
  }
  int passed = 0;
  int failed = 0;
  for (const Test& test : tests()) {
    if (argc > 1 && test.name.find(argv[1]) == std::string_view::npos) continue;
    try {
      test.body();
      ++passed;
    } catch (const std::exception& error) {
      std::cout << "FAILED " << test.name << "\n  " << error.what() << '\n';
      ++failed;
    }
  }
  std::cout << gramfit::instruction_set() << ": " << passed << " passed, " << failed << " failed\n";
  return failed == 0 && passed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

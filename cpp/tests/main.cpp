// Runs the tests, or skips them if the CPU lacks the instruction set that GRAMFIT_ISA forces.
#include <algorithm>
#include <cstdlib>
#include <gramfit/gramfit.hpp>
#include <iostream>

#ifndef __clang_analyzer__  // it reports false leaks inside doctest
#define DOCTEST_CONFIG_IMPLEMENT
#endif
#include "testing.hpp"

namespace {

constexpr int kSkipped = 77;

std::string forced_instruction_set() {
  const char* name = std::getenv("GRAMFIT_ISA");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return name == nullptr ? "" : name;
}

}  // namespace

TEST_CASE("the instruction set is the forced one or else the fastest") {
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
  std::cout << "Instruction set: " << gramfit::instruction_set() << '\n';
  return doctest::Context(argc, argv).run();
}

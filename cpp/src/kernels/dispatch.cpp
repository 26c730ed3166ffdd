// Choosing the kernels that this CPU can run.
#include <cstdlib>
#include <string>
#include <vector>

#include "gramfit/errors.hpp"
#include "gramfit/execution.hpp"
#include "kernels/kernels.hpp"
#include "kernels/levels.hpp"

// clang-cl does not by itself link the library that answers __builtin_cpu_supports.
#if defined(_MSC_VER) && defined(__x86_64__)
#pragma comment(lib, "clang_rt.builtins-x86_64.lib")
#endif

namespace gramfit {
namespace detail {

namespace targets {
extern const Kernels baseline, avx2, avx512, neon;
namespace levels {
extern const LevelKernels baseline, avx2, avx512, neon;
}
}  // namespace targets

namespace {

std::vector<const Kernels*> runnable() {
#if defined(__x86_64__)
  std::vector<const Kernels*> found{&targets::baseline};
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&targets::avx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      found.push_back(&targets::avx512);
    }
  }
  return found;
#elif defined(__aarch64__)
  return {&targets::neon};
#else
  return {&targets::baseline};
#endif
}

const Kernels& choose() {
  const auto found = runnable();
  const char* forced = std::getenv("GRAMFIT_ISA");  // NOLINT(concurrency-mt-unsafe): read once
  if (forced == nullptr || *forced == '\0') return *found.back();
  std::string names;
  for (const Kernels* candidate : found) {
    if (std::string(candidate->name) == forced) return *candidate;
    names += std::string(names.empty() ? "" : ", ") + candidate->name;
  }
  throw InvalidInput(std::string("GRAMFIT_ISA is '") + forced +
                     "', which this CPU cannot run. Unset it, or choose from: " + names);
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose();
  return chosen;
}

const LevelKernels& level_kernels() {
#if defined(__x86_64__)
  if (&kernels() == &targets::avx512) return targets::levels::avx512;
  return &kernels() == &targets::avx2 ? targets::levels::avx2 : targets::levels::baseline;
#elif defined(__aarch64__)
  return targets::levels::neon;
#else
  return targets::levels::baseline;
#endif
}

}  // namespace detail

std::string instruction_set() { return detail::kernels().name; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto* candidate : detail::runnable()) names.emplace_back(candidate->name);
  return names;
}

}  // namespace gramfit

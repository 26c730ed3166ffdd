// Choosing the kernels that this CPU can run.
#include <cstdlib>
#include <string>
#include <vector>

#include "gramfit/errors.hpp"
#include "gramfit/execution.hpp"
#include "kernels/batch.hpp"
#include "kernels/kernels.hpp"
#include "kernels/levels.hpp"
#include "kernels/outer.hpp"
#include "kernels/pencil.hpp"
#include "kernels/strips.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace gramfit {
namespace detail {

namespace targets {
extern const Kernels baseline, avx2, avx512, neon;
namespace strips {
extern const StripKernels baseline, avx2, avx512, neon;
}
namespace levels {
extern const LevelKernels baseline, avx2, avx512, neon;
}
namespace batch {
extern const BatchKernels baseline, avx2, avx512, neon;
}
namespace outer {
extern const OuterKernels avx2, avx512;
}
namespace pencil {
extern const PencilKernels baseline, avx2, avx512, neon;
}
}  // namespace targets

namespace {

/// This asks the CPU itself, since `__builtin_cpu_supports` needs a run-time library that
/// Windows' toolchains lack, or that finds nothing.
std::vector<const Kernels*> runnable() {
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  std::vector<const Kernels*> found{&targets::baseline};
  unsigned basic = 0;
  unsigned extended = 0;
  unsigned saved = 0;  // the registers that the system keeps across a switch of threads
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
  if (!has(basic, bit_OSXSAVE | bit_AVX | bit_FMA)) return found;
  asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  constexpr unsigned kYmm = 0x06;
  constexpr unsigned kZmm = 0xe0;
  if (!has(saved, kYmm) || !has(extended, bit_AVX2)) return found;
  found.push_back(&targets::avx2);
  if (has(saved, kZmm) && has(extended, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL)) {
    found.push_back(&targets::avx512);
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

// The member of a family of tables that goes with `kernels()`.
#if defined(__x86_64__)
#define GRAMFIT_CHOSEN(family)                              \
  (&kernels() == &targets::avx512 ? targets::family::avx512 \
   : &kernels() == &targets::avx2 ? targets::family::avx2   \
                                  : targets::family::baseline)
#elif defined(__aarch64__)
#define GRAMFIT_CHOSEN(family) targets::family::neon
#else
#define GRAMFIT_CHOSEN(family) targets::family::baseline
#endif

const StripKernels& strip_kernels() { return GRAMFIT_CHOSEN(strips); }
const LevelKernels& level_kernels() { return GRAMFIT_CHOSEN(levels); }
const BatchKernels& batch_kernels() { return GRAMFIT_CHOSEN(batch); }
const PencilKernels& pencil_kernels() { return GRAMFIT_CHOSEN(pencil); }

const OuterKernels* outer_kernels() {
#if defined(__x86_64__)
  if (&kernels() == &targets::avx512) return &targets::outer::avx512;
  if (&kernels() == &targets::avx2) return &targets::outer::avx2;
#endif
  return nullptr;
}

}  // namespace detail

std::string instruction_set() { return detail::kernels().name; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto* candidate : detail::runnable()) names.emplace_back(candidate->name);
  return names;
}

}  // namespace gramfit

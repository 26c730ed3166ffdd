#include "support/machine.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <thread>

#include "gramfit/execution.hpp"
#include "support/control_groups.hpp"

#if defined(_WIN32)
#include <windows.h>
#else
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace gramfit {
namespace {

using namespace detail;

double usable_cores() {
#if defined(__linux__)
  static const double quota = std::ceil(ControlGroups().cores());
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::min<double>(known ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency(), quota);
#else
  return std::thread::hardware_concurrency();
#endif
}

/// OMP_NUM_THREADS lists a count for each level of nesting. As in OpenMP, nonsense is ignored.
long requested_threads() noexcept {
  const char* counts = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): read once
  return counts != nullptr ? std::strtol(counts, nullptr, 10) : 0;
}

/// Read on loading, as OpenMP does: Dask later sets the variable here too, meaning its workers.
const long kRequestedThreads = requested_threads();

}  // namespace

int available_threads() {
  const long cores = std::max(1L, static_cast<long>(usable_cores()));
  return static_cast<int>(kRequestedThreads > 0 ? std::min(cores, kRequestedThreads) : cores);
}

double detail::memory_limit() {
#if defined(_WIN32)
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  if (!GlobalMemoryStatusEx(&status)) return std::numeric_limits<double>::infinity();
  return static_cast<double>(status.ullTotalPhys);
#else
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  rlimit space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &space);
  static const ControlGroups groups;
  return std::min({physical, static_cast<double>(space.rlim_cur), groups.bytes()});
#endif
}

}  // namespace gramfit

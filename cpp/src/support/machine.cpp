#include "support/machine.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <thread>

#include "gramfit/execution.hpp"

#if defined(_WIN32)
#include <windows.h>
#else
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace gramfit {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

#if !defined(_WIN32)
/// A control-group file's first number, divided by its second if it has one.
double cgroup_limit(const char* path) {
  std::ifstream file(path);
  double amount = 0;
  double period = 0;
  if (!(file >> amount) || amount <= 0) return kUnlimited;
  return file >> period ? amount / period : amount;
}
#endif

}  // namespace

int available_threads() {
  double cores = kUnlimited;
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    static const double quota = std::ceil(cgroup_limit("/sys/fs/cgroup/cpu.max"));
    cores = std::min<double>(CPU_COUNT(&allowed), quota);
  }
#endif
  if (cores == kUnlimited) cores = std::thread::hardware_concurrency();
  return std::max(1, static_cast<int>(cores));
}

double detail::memory_limit() {
#if defined(_WIN32)
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return GlobalMemoryStatusEx(&status) ? static_cast<double>(status.ullTotalPhys) : kUnlimited;
#else
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  rlimit space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &space);
  return std::min({physical, static_cast<double>(space.rlim_cur),
                   cgroup_limit("/sys/fs/cgroup/memory.max"),
                   cgroup_limit("/sys/fs/cgroup/memory/memory.limit_in_bytes")});
#endif
}

}  // namespace gramfit

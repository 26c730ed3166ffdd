// How a call runs: its threads, its interruption and its vector instructions.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace gramfit {

struct Execution {
  /// At most this many threads; 0 means `available_threads()`. Results do not depend on it,
  /// and a call makes do with fewer if the system cannot start them.
  int threads = 0;
  /// Polled about 20 times a second on the calling thread. True makes the call throw `Interrupted`.
  std::function<bool()> interrupted = nullptr;
};

/// The cores that this process may use, given its affinity and its control groups' quotas, but no
/// more than the environment variable OMP_NUM_THREADS, which process pools set for their workers.
int available_threads();

/// The kernels in use: "baseline", "avx2", "avx512" or "neon". The environment variable
/// GRAMFIT_ISA, read once, forces one; a name that this CPU cannot run throws `InvalidInput`.
std::string instruction_set();

/// The kernels that this CPU can run, slowest first.
std::vector<std::string> instruction_sets();

}  // namespace gramfit

// The machine's limits, on all cores: memory read bandwidth and double-precision FMA rate.
// Run as: c++ -std=c++20 -O3 -march=native -pthread bench/limits.cpp -o limits && ./limits
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr std::size_t kLanes = 8;
#elif defined(__AVX__)
constexpr std::size_t kLanes = 4;
#else
constexpr std::size_t kLanes = 2;
#endif
using Vec = double __attribute__((vector_size(kLanes * sizeof(double))));

/// The best of several runs of `work(thread)` on every thread at once.
template <class Work>
double seconds(unsigned threads, const Work& work) {
  double best = 1e9;
  for (int run = 0; run < 15; ++run) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> team;
    team.reserve(threads);
    for (unsigned t = 0; t < threads; ++t) {
      team.emplace_back([&, t] { [[maybe_unused]] const volatile double kept = work(t)[0]; });
    }
    for (auto& thread : team) thread.join();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count());
  }
  return best;
}

}  // namespace

int main() {
  const unsigned threads = std::thread::hardware_concurrency();
  constexpr std::size_t kBytes = std::size_t{1} << 28;
  constexpr std::size_t kCount = kBytes / sizeof(Vec);
  auto* cells = static_cast<Vec*>(std::aligned_alloc(std::size_t{1} << 21, threads * kBytes));
#if defined(__linux__)
  madvise(cells, threads * kBytes, MADV_HUGEPAGE);  // as numpy does
#endif
  std::fill_n(cells, threads * kCount, Vec{} + 0.5);
  const double reading = seconds(threads, [&](unsigned t) {
    constexpr std::size_t kStreams = 4;
    std::array<Vec, kStreams> sums{};
    for (std::size_t i = 0; i < kCount / kStreams; ++i) {
      for (std::size_t s = 0; s < kStreams; ++s)
        sums[s] += cells[t * kCount + s * (kCount / kStreams) + i];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
  });
  constexpr int kSteps = 20'000'000;
  constexpr std::size_t kChains = 12;
  const double multiplying = seconds(threads, [&](unsigned /*thread*/) {
    std::array<Vec, kChains> chains;
    std::copy_n(cells, kChains, chains.begin());
    const Vec factor = cells[kChains];
    for (int step = 0; step < kSteps; ++step) {
      for (Vec& chain : chains) chain = chain * factor + factor;
    }
    Vec total{};
    for (const Vec& chain : chains) total += chain;
    return total;
  });
  std::printf("%u threads: %.1f GB/s, %.0f GFLOP/s\n", threads, threads * (kBytes / 1e9) / reading,
              threads * 2e-9 * kLanes * kChains * kSteps / multiplying);
  std::free(cells);
}

// The sums of consecutive windows, as a suffix of some rows plus a prefix of others, and their
// fits.
#pragma once

#include "kernels/batch_solve.hpp"

namespace gramfit::detail {
namespace {

/// Lane i of the result is lane i + By, or zero if there is none.
template <int By, int... Lane>
GRAMFIT_INLINE Vec slide(Vec value, std::integer_sequence<int, Lane...> /*lanes*/) {
  if constexpr (By > 0) return __builtin_shufflevector(value, Vec{}, (Lane + By)...);
  if constexpr (By < 0) return __builtin_shufflevector(Vec{}, value, (kLanes + Lane + By)...);
}

/// Adds to each lane all those after it, if Step is 1, or all those before it, if it is -1.
template <int Step>
GRAMFIT_INLINE Vec running_sums(Vec value) {
  if constexpr (Step * Step < kLanes * kLanes) {
    return running_sums<2 * Step>(value + slide<Step>(value, LaneIndices{}));
  }
  return value;
}

constexpr Index window_registers(Index p) {
  return LaneSolver<0>::registers(p) + triangle(p + 2) + p + 2;
}

template <int P>
class WindowSolver {
 public:
  GRAMFIT_INLINE WindowSolver(const WindowRun& run, const BatchModel& model, Vec* room)
      : run_(run),
        solver_(model, room),
        totals_(room + LaneSolver<P>::registers(solver_.features())),
        cells_(totals_ + entries()) {
    for (Index j = 0; j < width() - 1; ++j) solver_.shift()[j] = splat(run.shift[j]);
  }

  GRAMFIT_INLINE void solve(const BatchResults& results) {
    const Index last_start = run_.starts[run_.count - 1] - run_.starts[0];
    const Index first_end = run_.tail.length - run_.count;
    sum_common_rows(last_start, first_end);
    for (Index k = last_start / kLanes * kLanes; k >= 0; k -= kLanes) {
      each_product(run_.head, k, last_start, [&](Index e, Vec product) {
        const Vec sums = running_sums<1>(product) + totals_[e];
        store(run_.suffixes.high + e * run_.suffixes.stride + k, sums);
        totals_[e] = splat(sums[0]);
      });
    }
    for (Index e = 0; e < entries(); ++e) totals_[e] = Vec{};
    for (Index k = 0; k < run_.count; k += kLanes) {
      const Index count = lesser(run_.count - k, kLanes);
      load_suffixes(k, count);
      each_product(run_.tail, first_end + k, run_.tail.length, [&](Index e, Vec product) {
        const Vec sums = running_sums<-1>(product) + totals_[e];
        solver_.sums()[e] += sums;
        totals_[e] = splat(sums[kLanes - 1]);
      });
      solver_.solve(results, k, count,
                    run_.inflation != nullptr ? load(run_.inflation + k) : splat(1));
      store_first(run_.forecast + k,
                  solver_.predict(run_.tail.cells + first_end + k + 1, run_.tail.stride), count);
    }
  }

 private:
  [[nodiscard]] GRAMFIT_INLINE Index width() const { return solver_.features() + 2; }
  [[nodiscard]] GRAMFIT_INLINE Index entries() const { return triangle(width()); }

  /// Calls `take(entry, products)` for each of the sums, on the register of rows from `first`.
  /// Those from `end` on count as zero.
  template <class Take>
  GRAMFIT_INLINE void each_product(const Stretch& rows, Index first, Index end, const Take& take) {
    const Vec weights = keep(lanes() < end - first, load(rows.weights + first));
    const Bits counted = weights > 0;
    take(0, weights);
    for (Index a = 1; a < width(); ++a) {
      const Vec cells = load(rows.cells + (a - 1) * rows.stride + first);
      cells_[a] = keep(counted, cells - solver_.shift()[a - 1]);
      const Vec weighted = cells_[a] * weights;
      take(triangle(a), weighted);
      for (Index b = 1; b <= a; ++b) take(triangle(a) + b, weighted * cells_[b]);
    }
  }

  GRAMFIT_INLINE static Bits lanes() {
    Bits numbers{};
    for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
    return numbers;
  }

  GRAMFIT_INLINE void sum_common_rows(Index last_start, Index first_end) {
    for (Index e = 0; e < entries(); ++e) totals_[e] = Vec{};
    const auto add = [&](Index e, Vec product) { totals_[e] += product; };
    for (Index k = last_start; k < run_.head.length; k += kLanes) {
      each_product(run_.head, k, run_.head.length, add);
    }
    for (Index k = 0; k < first_end; k += kLanes) each_product(run_.tail, k, first_end, add);
    for (Index e = 0; e < entries(); ++e) {
      const double core = run_.core != nullptr ? run_.core[e] : 0;
      totals_[e] = splat(running_sums<1>(totals_[e])[0] + core);
    }
  }

  GRAMFIT_INLINE void load_suffixes(Index first, Index count) {
    const Index* starts = run_.starts + first;
    const double* from = run_.suffixes.high + (starts[0] - run_.starts[0]);
    const Index stride = run_.suffixes.stride;
    Bits steps;
    std::memcpy(&steps, starts, sizeof steps);
    steps = (steps - starts[0]) & (lanes() < count);
    Index strays = 0;
    for (int lane = 0; lane < count; ++lane) strays |= starts[lane] - starts[0] - lane;
    if (starts[count - 1] == starts[0]) {
      for (Index e = 0; e < entries(); ++e) solver_.sums()[e] = splat(from[e * stride]);
    } else if (strays == 0) {
      for (Index e = 0; e < entries(); ++e) solver_.sums()[e] = load(from + e * stride);
    } else {
      for (Index e = 0; e < entries(); ++e) {
        Vec gathered{};
        for (int lane = 0; lane < kLanes; ++lane) gathered[lane] = from[e * stride + steps[lane]];
        solver_.sums()[e] = gathered;
      }
    }
  }

  const WindowRun run_;
  LaneSolver<P> solver_;
  Vec* totals_;
  Vec* cells_;
};

__attribute__((flatten)) void solve_windows(const WindowRun& run, const BatchModel& model,
                                            const BatchResults& results, double* workspace) {
  constexpr int kFewFeatures = 5;  // whose loops would cost more than their arithmetic
  if (model.features > kFewFeatures) {
    return WindowSolver<0>(run, model, reinterpret_cast<Vec*>(workspace)).solve(results);
  }
  with_constant<kFewFeatures>(model.features, [&]<int P>() {
    Vec room[window_registers(P)] = {};
    WindowSolver<P>(run, model, room).solve(results);
  });
}

Index workspace(Index features) { return window_registers(features) * kLanes; }

}  // namespace
}  // namespace gramfit::detail

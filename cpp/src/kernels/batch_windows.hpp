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

constexpr Index kSkippedWindows = 40;

constexpr Index window_registers(Index p) {
  return LaneSolver<0>::registers(p) + triangle(p + 2) + p + 2;
}

/// The last of some fits that is doubtful, or -1.
GRAMFIT_INLINE Index last_doubtful(const Verdict* verdicts, Index count) {
  static_assert(static_cast<int>(Verdict::doubtful) == 2);
  if (count == kLanes) {
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, verdicts, kLanes);
    if ((bytes & 0x0202020202020202U) == 0) return -1;
  }
  while (count > 0 && verdicts[count - 1] != Verdict::doubtful) --count;
  return count - 1;
}

template <int P, bool Rebased = false>
class WindowSolver {
 public:
  GRAMFIT_INLINE WindowSolver(const WindowRun& run, const BatchModel& model, Vec* room)
      : run_(run),
        solver_(model, room, run.basis),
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
    Index next_proposal = 0;  // from the first doubtful window, or better, one in the middle
    Index resume = 0;
    for (Index k = 0; k < run_.count; k += kLanes) {
      const Index count = lesser(run_.count - k, kLanes);
      load_suffixes(k, count);
      each_product(run_.tail, first_end + k, run_.tail.length, [&](Index e, Vec product) {
        const Vec sums = running_sums<-1>(product) + totals_[e];
        solver_.sums()[e] += sums;
        totals_[e] = splat(sums[kLanes - 1]);
      });
      if (Rebased && last_doubtful(results.verdict + k, count) < 0) continue;
      if (k < resume) {
        std::memset(results.verdict + k, static_cast<int>(Verdict::doubtful), count);
        continue;
      }
      solver_.solve(results, k, count,
                    run_.inflation != nullptr ? load(run_.inflation + k) : splat(1));
      solver_.put(run_.forecast + k,
                  solver_.predict(run_.tail.cells + first_end + k + 1, run_.tail.stride), count);
      if (P == 1 || run_.proposal == nullptr) continue;
      const Index lane = last_doubtful(results.verdict + k, count);
      if (lane >= 0 && k >= next_proposal) {
        solver_.propose(lane, run_.proposal);
        next_proposal = next_proposal == 0 ? (k + run_.count) / 2 : run_.count;
      }
      // The next windows are likely to need a basis too, so they are left for it.
      if (P == 0 && !Rebased && lane == kLanes - 1 && results.verdict[k] == Verdict::doubtful) {
        resume = k + kSkippedWindows;
      }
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
      cells_[a] = keep(counted, Rebased ? cells : cells - solver_.shift()[a - 1]);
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
  LaneSolver<P, Rebased> solver_;
  Vec* totals_;
  Vec* cells_;
};

__attribute__((flatten, noinline)) void solve_rebased(const WindowRun& run, const BatchModel& model,
                                                      const BatchResults& results,
                                                      double* workspace) {
  WindowSolver<0, true>(run, model, reinterpret_cast<Vec*>(workspace)).solve(results);
}

__attribute__((flatten)) void solve_windows(const WindowRun& run, const BatchModel& model,
                                            const BatchResults& results, double* workspace) {
  constexpr int kFewFeatures = 5;  // whose loops would cost more than their arithmetic
  if (run.basis != nullptr) return solve_rebased(run, model, results, workspace);
  if (model.features > kFewFeatures) {
    return WindowSolver<0>(run, model, reinterpret_cast<Vec*>(workspace)).solve(results);
  }
  with_constant<kFewFeatures>(model.features, [&]<int P>() {
    Vec room[window_registers(P)] = {};
    WindowSolver<P>(run, model, room).solve(results);
  });
}

/// A sum that starts far above all its terms takes each in a step that is known exactly, and so is
/// what the step leaves out. That costs half as much as TwoSum.
void rebase(const BatchBasis& basis, const Stretch& rows, const double* shift,
            const MutableVectors& out, double* workspace) {
  const Index p = basis.features;
  Vec* high = reinterpret_cast<Vec*>(workspace);
  Vec* low = high + p;
  const auto magnitude = [](Vec value) { return keep(~bits_of(splat(-0.0)), value); };
  for (Index i = 0; i < rows.length; i += kLanes) {
    store(out.high + p * out.stride + i, load(rows.cells + p * rows.stride + i) - shift[p]);
    for (Index k = 0; k < p; ++k) {
      const double* factors = basis.factors + k * p;
      const Wide cell = exact_sum(load(rows.cells + k * rows.stride + i), splat(-shift[k]));
      high[k] = cell.high;
      low[k] = cell.low;
      Vec start{};
      Vec lows{};
      for (Index j = 0; j <= k; ++j) {
        start += magnitude(factors[j] * high[j]);
        lows = multiply_add(splat(factors[j]), low[j], lows);
      }
      start *= 4;
      Vec sum = start;
      for (Index j = 0; j <= k; ++j) {
        const Vec factor = splat(factors[j]);
        const Vec next = multiply_add(factor, high[j], sum);
        if constexpr (kFused) {
          lows += multiply_add(factor, high[j], sum - next);
        } else {
          const Wide term = exact_product(factor, high[j]);
          lows += (term.high + (sum - next)) + term.low;
        }
        sum = next;
      }
      store(out.high + k * out.stride + i, (sum - start) + lows);
    }
  }
}

Index workspace(Index features) { return window_registers(features) * kLanes; }

}  // namespace
}  // namespace gramfit::detail

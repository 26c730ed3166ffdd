// The pencil kernels of one instruction set. The build compiles this file as it does target.cpp.
#include "kernels/pencil.hpp"
#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

constexpr int kTileOuts = 6;
constexpr int kTileRegisters = kRegisters / 8;

/// Sums the terms [first, end) for the outs from `v`, at the items from `i`.
template <int Outs, int Registers>
__attribute__((noinline)) void combine_tile(const Combination& job, Index v, Index i, Index first,
                                            Index end) {
  Vec sums[Outs][Registers] = {};
  const Index out_step = job.out_step;
  const double* factors = job.factors + v * out_step + first * job.term_step;
  const double* term = job.terms.high + first * job.terms.stride + i;
  // Each factor is used once for a block, so those of the next outs are seldom in cache.
  const Index lead = out_step == 1 ? 3 * kPadding : Outs * out_step;
  for (Index k = first; k < end; ++k, factors += job.term_step, term += job.terms.stride) {
    prefetch(factors, lead + (k & (kPadding - 1)) * out_step);
    Vec cells[Registers];
    GRAMFIT_UNROLL
    for (Index r = 0; r < Registers; ++r) cells[r] = load(term + r * kLanes);
    GRAMFIT_UNROLL
    for (Index o = 0; o < Outs; ++o) {
      const Vec factor = splat(factors[o * out_step]);
      GRAMFIT_UNROLL
      for (Index r = 0; r < Registers; ++r) sums[o][r] = multiply_add(factor, cells[r], sums[o][r]);
    }
  }
  const bool assigns = job.use == Combination::Use::assign && first == 0;
  const Vec sign = splat(job.use == Combination::Use::subtract ? -1 : 1);
  const Index stride = job.out.stride;
  double* out = job.out.high + v * stride + i;
  GRAMFIT_UNROLL
  for (Index o = 0; o < Outs; ++o) {
    GRAMFIT_UNROLL
    for (Index r = 0; r < Registers; ++r) {
      double* to = out + o * stride + r * kLanes;
      store(to, assigns ? sums[o][r] : multiply_add(sign, sums[o][r], load(to)));
    }
  }
}

void combine(const Combination& job) {
  // So many terms of a block stay in the second-level cache.
  constexpr Index kDepth = 384;
  for (Index first = 0; first == 0 || first < job.terms.count; first += kDepth) {
    for (Index v = job.triangle ? first : 0; v < job.out.count; v += kTileOuts) {
      const Index end = lesser(first + kDepth, job.terms.count);
      with_constant<kTileOuts>(lesser(kTileOuts, job.out.count - v), [&]<int Outs>() {
        for (Index i = 0; i < job.length; i += Index{kTileRegisters} * kLanes) {
          with_constant<kTileRegisters>(
              lesser(kTileRegisters, (job.length - i) / kLanes), [&]<int Registers>() {
                combine_tile<Outs, Registers>(job, v, i, first,
                                              job.triangle ? lesser(end, v + Outs) : end);
              });
        }
      });
    }
  }
}

template <int Rows>
void reflect_rows(const ReflectionStep step, Index first) {
  double* rows = step.matrix.high + first * step.matrix.stride;
  Vec minus_v[Rows];
  Vec minus_w[Rows];
  Vec own_u[Rows];
  Vec sums[Rows] = {};
  GRAMFIT_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    minus_v[r] = splat(-step.v[first + r]);
    minus_w[r] = splat(-step.w[first + r]);
    own_u[r] = splat(step.u[first + r]);
  }
  const auto visit = [&](Index k, bool is_mirrored) __attribute__((always_inline)) {
    const Vec v = load(step.v + k);
    const Vec w = load(step.w + k);
    const Vec u = load(step.u + k);
    Vec product = load(step.product + k);
    GRAMFIT_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      double* at = rows + r * step.matrix.stride + k;
      const Vec cells = multiply_add(minus_v[r], w, multiply_add(minus_w[r], v, load(at)));
      store(at, cells);
      sums[r] = multiply_add(cells, u, sums[r]);
      product = multiply_add(cells, own_u[r], product);
    }
    if (is_mirrored) store(step.product + k, product);
  };
  const Index square = first / kPadding * kPadding;
  for (Index k = 0; k < square; k += kLanes) visit(k, true);
  for (Index k = square; k < square + kPadding; k += kLanes) visit(k, false);
  add_lane_sums<Rows>(sums, step.product + first);
}

void reflect(const ReflectionStep& step) {
  constexpr int kRows = kRegisters / 8;
  for (Index i = step.first_row; i < step.end_row; i += kRows) {
    with_constant<kRows>(lesser(kRows, step.end_row - i),
                         [&]<int Rows>() { reflect_rows<Rows>(step, i); });
  }
}

void solve_bidiagonal(const double* below, const double* inverse, const Vectors& right,
                      Index length, const MutableVectors& out) {
  const Index stride = out.stride;
  const Index last = right.count - 1;
  for (Index k = 0; k <= last; ++k) {
    const double* given = right.high + k * right.stride;
    double* x = out.high + k * stride;
    const Vec factor = splat(-below[k]);
    for (Index i = 0; i < length; i += kLanes) {
      store(x + i, multiply_add(factor, k > 0 ? load(x - stride + i) : Vec{}, load(given + i)));
    }
  }
  for (Index k = last; k >= 0; --k) {
    double* x = out.high + k * stride;
    const Vec scale = splat(inverse[k]);
    const Vec factor = splat(k < last ? -below[k + 1] : 0);
    for (Index i = 0; i < length; i += kLanes) {
      store(x + i,
            multiply_add(factor, k < last ? load(x + stride + i) : Vec{}, load(x + i) * scale));
    }
  }
}

void add_products(const Vectors& a, const Vectors& b, double* out) {
  constexpr Index kChains = 8;
  for (Index i = 0; i < kBlockRows; i += kChains * kLanes) {
    Vec sums[kChains] = {};
    for (Index k = 0; k < a.count; ++k) {
      GRAMFIT_UNROLL
      for (Index c = 0; c < kChains; ++c) {
        const Index at = i + c * kLanes;
        sums[c] = multiply_add(load(a.high + k * a.stride + at), load(b.high + k * b.stride + at),
                               sums[c]);
      }
    }
    GRAMFIT_UNROLL
    for (Index c = 0; c < kChains; ++c)
      store(out + i + c * kLanes, load(out + i + c * kLanes) + sums[c]);
  }
}

bool invert_remainders(const MutableVectors& x, const double* weights, double offset, double scale,
                       double least) {
  Bits all = ~Bits{};
  for (Index k = 0; k < x.count; ++k) {
    double* cells = x.high + k * x.stride;
    GRAMFIT_UNROLL
    for (Index i = 0; i < kBlockRows; i += kLanes) {
      const Vec remainder = 1 - load(weights + i) * (load(cells + i) + offset);
      const auto enough = __builtin_bit_cast(Bits, remainder >= least);
      store(cells + i, keep(enough, scale / remainder));
      all &= enough;
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    if (all[lane] == 0) return true;
  }
  return false;
}

template <bool HasTotals, bool Ends>
void add_squares(const SquaredErrors job) {
  for (Index k = 0; k < job.fitted.count; ++k) {
    const double* fitted = job.fitted.high + k * job.fitted.stride;
    const double* gains = job.gains.high + k * job.gains.stride;
    Vec sums[2] = {};
    GRAMFIT_UNROLL
    for (Index i = 0; i < kBlockRows; i += kLanes) {
      const Vec error = (load(job.y + i) - load(fitted + i)) * load(gains + i);
      const Vec weights = load(job.weights + i);
      Vec total = error * error;
      sums[0] = multiply_add(weights, total, sums[0]);
      if constexpr (HasTotals) {
        double* at = job.totals.high + k * job.totals.stride + i;
        total += load(at);
        store(at, Ends ? Vec{} : total);
      }
      if constexpr (Ends) sums[1] = multiply_add(weights * total, total, sums[1]);
    }
    const Vec both = lane_sums<2>(sums);
    job.sums[k] += both[0];
    if constexpr (Ends) job.squared_totals[k] += both[1];
  }
}

void add_squared_errors(const SquaredErrors& job) {
  const bool ends = job.squared_totals != nullptr;
  if (job.totals.high == nullptr)
    return ends ? add_squares<false, true>(job) : add_squares<false, false>(job);
  ends ? add_squares<true, true>(job) : add_squares<true, false>(job);
}

}  // namespace

namespace targets::pencil {

extern const PencilKernels GRAMFIT_TARGET;
constinit const PencilKernels GRAMFIT_TARGET = {
    .combine = combine,
    .reflect = reflect,
    .solve_bidiagonal = solve_bidiagonal,
    .add_products = add_products,
    .invert_remainders = invert_remainders,
    .add_squared_errors = add_squared_errors,
};

}  // namespace targets::pencil
}  // namespace gramfit::detail

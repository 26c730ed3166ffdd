// Products of the caller's matrix with a few vectors, in either layout, without packing it.
#pragma once

#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

enum class Shifted : std::uint8_t { no, per_vector, per_element };

template <class T, Shifted Mode, int Operands, bool Squares>
class Contractor {
 public:
  Contractor(const Contraction& job, Index first_vector)
      : source_(job.source),
        cells_(static_cast<const T*>(job.source.data)),
        shift_(Mode == Shifted::per_vector ? job.shift.per_vector : job.shift.per_element),
        operands_(job.operands.high + first_vector * job.operands.stride),
        operand_stride_(job.operands.stride),
        out_(job.out.high + first_vector * job.out.stride),
        out_stride_(job.out.stride) {}

  void run() const {
    if (source_.element_stride == 1 && source_.length >= kLanes) {
      Index vector = 0;
      for (; vector + kGroup <= source_.vectors; vector += kGroup) along_vectors<kGroup>(vector);
      for (; vector < source_.vectors; ++vector) along_vectors<1>(vector);
    } else {
      Index element = 0;
      for (; element + kGroup <= source_.length; element += kGroup) across_vectors<kGroup>(element);
      for (; element < source_.length; ++element) across_vectors<1>(element);
    }
  }

 private:
  static constexpr int kSums = Operands + (Squares ? 1 : 0);
  static constexpr int kGroup = Operands == 1 ? 4 : kRegisters / 8;

  /// How far ahead to prefetch, for runs of contiguous cells that are read side by side. The
  /// hardware does it for long runs, and a small source is likely to be in cache.
  GRAMFIT_INLINE static Index lookahead(Index runs, Index length, Index pitch) {
    if (length > 2048 || runs * length < 8192 || runs < 32) return 0;
    return 2 * kGroup * pitch * (1 + 64 / length);
  }

  GRAMFIT_INLINE static void add(Vec (&sums)[kSums], Vec cell, const Vec (&factors)[Operands]) {
    GRAMFIT_UNROLL
    for (int v = 0; v < Operands; ++v) sums[v] = multiply_add(cell, factors[v], sums[v]);
    if constexpr (Squares) sums[Operands] = multiply_add(cell * factors[0], cell, sums[Operands]);
  }

  /// SIMD lanes run along each of N vectors. The tail is an overlapping load, masked.
  template <int N>
  void along_vectors(Index vector) const {
    const Index pitch = source_.vector_stride;
    const Index length = source_.length;
    const T* cells = cells_ + vector * pitch;
    const Index ahead = lookahead(source_.vectors, length, pitch);
    Vec sums[N][kSums] = {};
    const auto visit = [&](Index k, Bits mask) __attribute__((always_inline)) {
      Vec factors[Operands];
      GRAMFIT_UNROLL
      for (int v = 0; v < Operands; ++v) {
        factors[v] = keep(mask, load(operands_ + v * operand_stride_ + k));
      }
      GRAMFIT_UNROLL
      for (int i = 0; i < N; ++i) {
        if (ahead != 0) prefetch(cells + i * pitch + k, ahead);
        Vec cell = load(cells + i * pitch + k);
        if constexpr (Mode == Shifted::per_vector) cell -= shift_[vector + i];
        if constexpr (Mode == Shifted::per_element) cell -= load(shift_ + k);
        add(sums[i], cell, factors);
      }
    };
    for (Index k = 0; k + kLanes <= length; k += kLanes) visit(k, ~Bits{});
    if (length % kLanes != 0) visit(length - kLanes, last_lanes(length % kLanes));
    GRAMFIT_UNROLL
    for (int s = 0; s < kSums; ++s) {
      Vec of_vectors[N];
      GRAMFIT_UNROLL
      for (int i = 0; i < N; ++i) of_vectors[i] = sums[i][s];
      add_lane_sums<N>(of_vectors, out_ + s * out_stride_ + vector);
    }
  }

  /// SIMD lanes run across the vectors, N elements at a time.
  template <int N>
  void across_vectors(Index element) const {
    const Index pitch = source_.element_stride;
    const Index vectors = source_.vectors;
    const T* cells = cells_ + element * pitch;
    const double* shift = shift_;
    double* out = out_;
    const Index out_stride = out_stride_;
    const Index ahead = lookahead(source_.length, vectors, pitch);
    Vec factors[N][Operands];
    GRAMFIT_UNROLL
    for (int i = 0; i < N; ++i) {
      GRAMFIT_UNROLL
      for (int v = 0; v < Operands; ++v) {
        factors[i][v] = splat(operands_[v * operand_stride_ + element + i]);
      }
    }
    const auto visit = [&](Index vector, Bits mask) __attribute__((always_inline)) {
      Vec sums[kSums] = {};
      GRAMFIT_UNROLL
      for (int i = 0; i < N; ++i) {
        if (ahead != 0) prefetch(cells + i * pitch + vector, ahead);
        Vec cell = load(cells + i * pitch + vector);
        if constexpr (Mode == Shifted::per_vector) cell -= load(shift + vector);
        if constexpr (Mode == Shifted::per_element) cell -= shift[element + i];
        add(sums, cell, factors[i]);
      }
      GRAMFIT_UNROLL
      for (int s = 0; s < kSums; ++s) {
        double* to = out + s * out_stride + vector;
        store(to, load(to) + keep(mask, sums[s]));
      }
    };
    for (Index vector = 0; vector + kLanes <= vectors; vector += kLanes) visit(vector, ~Bits{});
    if (vectors % kLanes != 0) visit(vectors - kLanes, last_lanes(vectors % kLanes));
  }

  Source source_;
  const T* cells_;
  const double* shift_;
  const double* operands_;
  Index operand_stride_;
  double* out_;
  Index out_stride_;
};

template <class T, Shifted Mode>
void contract_operands(const Contraction& job) {
  if (job.squares) return Contractor<T, Mode, 2, true>(job, 0).run();
  Index v = 0;
  for (; v + 4 <= job.operands.count; v += 4) Contractor<T, Mode, 4, false>(job, v).run();
  for (; v < job.operands.count; ++v) Contractor<T, Mode, 1, false>(job, v).run();
}

template <class T>
void contract_cells(const Contraction& job) {
  if (job.shift.per_vector != nullptr) return contract_operands<T, Shifted::per_vector>(job);
  if (job.shift.per_element != nullptr) return contract_operands<T, Shifted::per_element>(job);
  contract_operands<T, Shifted::no>(job);
}

inline void contract(const Contraction& job) {
  if (job.source.element == Element::f32) return contract_cells<float>(job);
  contract_cells<double>(job);
}

}  // namespace
}  // namespace gramfit::detail

// The outer-product kernels of one instruction set. The build compiles this as it does target.cpp.
//
// A block is as many adjacent vectors as a register has lanes. It is read once, and shifted, into
// one register for each element, which gives the products within the block on the way. Those
// between blocks need no sums across lanes, so steps can be short enough to stay in the first
// cache.
#include <type_traits>

#include "kernels/outer.hpp"
#include "kernels/simd.hpp"

#if defined(__AVX2__)

namespace gramfit::detail {
namespace {

alignas(64) constexpr double kZeros[kOuterLength] = {};

constexpr Index kSquare = Index{kLanes} * kLanes;
/// A little more than a step needs, so that blocks spread over cache sets.
constexpr Index kBlockStride = (kOuterStep + 2) * kLanes;
constexpr Index kSegment = kOuterStep * sizeof(double);
/// Rotating a register by up to half its lanes pairs each lane with every other.
constexpr int kRotations = kLanes / 2 + 1;
constexpr int kTileBlocks = 3;

constexpr Index greater(Index a, Index b) { return a < b ? b : a; }
constexpr Index blocks_of(Index vectors) { return (vectors + kLanes - 1) / kLanes; }

/// Of a block with itself, and with each earlier one that holds a shared vector.
constexpr Index squares_before(Index block, Index shared_blocks) {
  const Index triangle = lesser(block, shared_blocks);
  return triangle * (triangle + 1) / 2 + (block - triangle) * (shared_blocks + 1);
}

constexpr Index cell_size(const Source& source) { return source.element == Element::f64 ? 8 : 4; }

/// An address that may lie outside the matrix, where pointer arithmetic would be undefined.
GRAMFIT_INLINE const char* moved(const void* from, Index bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(from) + bytes);
}

/// Into the first-level cache.
GRAMFIT_INLINE void fetch(const void* from, Index bytes) {
  __builtin_prefetch(moved(from, bytes), 0, 3);
}

/// Loads the lanes from `begin` up to `end`, and neither touches nor keeps the others.
class SomeLanes {
 public:
#if defined(__AVX512F__)
  SomeLanes(Index begin, Index end) : mask_(static_cast<__mmask8>((1U << end) - (1U << begin))) {}
  GRAMFIT_INLINE Vec doubles(const char* from, Vec others) const {
    return _mm512_mask_loadu_pd(others, mask_, from);
  }
  GRAMFIT_INLINE Vec floats(const char* from, Vec others) const {
    return _mm512_mask_cvtps_pd(others, mask_, _mm256_maskz_loadu_ps(mask_, from));
  }
  [[nodiscard]] GRAMFIT_INLINE Vec splat(double value) const {
    return _mm512_maskz_broadcastsd_pd(mask_, _mm_set_sd(value));
  }

 private:
  __mmask8 mask_;
#else
  SomeLanes(Index begin, Index end)
      : wide_(__builtin_bit_cast(__m256i, last_lanes(kLanes - begin) & ~last_lanes(kLanes - end))),
        narrow_(_mm256_castsi256_si128(
            _mm256_permutevar8x32_epi32(wide_, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6)))) {}
  GRAMFIT_INLINE Vec doubles(const char* from, Vec others) const {
    return _mm256_or_pd(others, _mm256_maskload_pd(reinterpret_cast<const double*>(from), wide_));
  }
  GRAMFIT_INLINE Vec floats(const char* from, Vec others) const {
    return _mm256_or_pd(
        others, _mm256_cvtps_pd(_mm_maskload_ps(reinterpret_cast<const float*>(from), narrow_)));
  }
  [[nodiscard]] GRAMFIT_INLINE Vec splat(double value) const {
    return _mm256_and_pd(_mm256_castsi256_pd(wide_), _mm256_set1_pd(value));
  }

 private:
  __m256i wide_;
  __m128i narrow_;
#endif
};

/// GCC would repeat the load for each use, and most of these straddle two cache lines.
GRAMFIT_INLINE Vec load_once(const double* from) {
  Vec value = load(from);
  asm("" : "+v"(value));
  return value;
}

template <int By, int... Lane>
GRAMFIT_INLINE Vec rotated(Vec value, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(value, value, ((Lane + By) % kLanes)...);
}

/// One cache line of each segment goes with `kPadding` elements.
GRAMFIT_INLINE void prefetch_lines(Lookahead ahead, Index element) {
  for (Index s = 0; s < ahead.count; ++s) {
    fetch(ahead.segments[s], element * Index{sizeof(double)});
  }
}

GRAMFIT_INLINE Vec scaled(Vec value, Vec scale, bool erase) {
  return erase ? keep(scale != 0, value * scale) : value * scale;
}

/// Adds to the product of two vectors, if that is wanted.
GRAMFIT_INLINE void add_product(const OuterSum& sum, Index a, Index b, double amount) {
  const Index row = greater(a, b);
  const Index column = lesser(a, b);
  if (row >= sum.vectors || (column >= sum.shared && column != row)) return;
  sum.out.high[row * sum.out.stride + lesser(column, sum.shared)] += amount;
}

/// For a few vectors, lanes run along the elements, and all the sums stay in registers.
template <int N>
void add_few(const OuterSum sum) {
  constexpr Index kDistance = 4096;
  const double* cells[N];
  Index distance[N];
  for (int i = 0; i < N; ++i) {
    cells[i] = sum.contiguous[i].cells != nullptr ? sum.contiguous[i].cells : kZeros;
    distance[i] = sum.contiguous[i].continues ? kDistance : 0;
  }
  Vec totals[N][N] = {};
  for (Index k = 0; k < sum.length; k += kLanes) {
    Vec values[N];
    GRAMFIT_UNROLL
    for (int i = 0; i < N; ++i) {
      fetch(cells[i] + k, distance[i]);
      values[i] = load(cells[i] + k) - sum.shift[i];
      if (sum.scale != nullptr) values[i] = scaled(values[i], load(sum.scale + k), sum.erase);
      GRAMFIT_UNROLL
      for (int j = 0; j <= i; ++j) totals[i][j] = multiply_add(values[i], values[j], totals[i][j]);
    }
  }
  each_constant<N>([&]<int I>() __attribute__((always_inline)) {
    const Vec sums = lane_sums<I + 1>(totals[I]);
    for (int j = 0; j <= I; ++j) add_product(sum, I, j, sums[j]);
  });
}

/// How many of a block's vectors are contiguous.
enum class Columns : std::uint8_t { none, one, several };

/// Where one block's cells lie, and how to read them.
struct Block {
  void (*pack)(const OuterSum& sum, const Block& block, Index start, Index length, Lookahead ahead);
  const double* columns[kLanes];
  /// Of the last contiguous vector.
  Index column_lane;
  /// The interleaved cells of the lanes from `begin` up to `end`, as if they began with lane zero.
  const char* rows;
  Index pitch;
  Index begin;
  Index end;
  const double* shift;
  double* packed;
  /// A register for each rotation, and then a square for each partner.
  double* sums;
  Index vectors;
  /// How many blocks, from the first on, this one is multiplied with.
  Index partners;
};

/// Packs a step of a block, and adds the products within it. `Cell` is void if none is interleaved.
template <Columns Kind, class Cell>
void pack_block(const OuterSum& sum, const Block& block, Index start, Index length,
                Lookahead ahead) {
  const double* columns[kLanes];
  GRAMFIT_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) columns[lane] = block.columns[lane] + start;
  const double* column = block.columns[block.column_lane] + start;
  const SomeLanes column_lane(block.column_lane, block.column_lane + 1);
  const SomeLanes lanes(block.begin, block.end);
  const Index pitch = block.pitch;
  const char* row = moved(block.rows, start * pitch);
  const double* scale = sum.scale != nullptr ? sum.scale + start : nullptr;
  const bool erase = sum.erase;
  const Vec shift = load(block.shift);
  double* packed = block.packed;
  Vec totals[2][kRotations] = {};  // two chains, to hide the latency
  for (Index k = 0; k < length; k += kLanes) {
    if (k % kPadding == 0) prefetch_lines(ahead, k);
    Vec square[kLanes] = {};
    if constexpr (Kind == Columns::several) {
      GRAMFIT_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) square[lane] = load_once(columns[lane] + k);
      transpose(square);
    }
    GRAMFIT_UNROLL
    for (int i = 0; i < kLanes; ++i, row = moved(row, pitch)) {
      if constexpr (Kind == Columns::one) square[i] = column_lane.splat(column[k + i]);
      if constexpr (std::is_same_v<Cell, double>) square[i] = lanes.doubles(row, square[i]);
      if constexpr (std::is_same_v<Cell, float>) square[i] = lanes.floats(row, square[i]);
      square[i] -= shift;
      // What is read next has come only as far as the second-level cache.
      if constexpr (!std::is_void_v<Cell>) {
        fetch(row, kLanes * Index{sizeof(Cell)} + kCacheLine - 1);
      } else if constexpr (Kind == Columns::several) {
        fetch(columns[i] + k, kSegment + kCacheLine);
      }
    }
    if (scale != nullptr) {
      GRAMFIT_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = scaled(square[i], splat(scale[k + i]), erase);
    }
    GRAMFIT_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      store(packed + (k + i) * kLanes, square[i]);
      each_constant<kRotations>([&]<int By>() __attribute__((always_inline)) {
        Vec& total = totals[i % 2][By];
        total = multiply_add(square[i], rotated<By>(square[i], LaneIndices{}), total);
      });
    }
  }
  double* sums = block.sums;
  GRAMFIT_UNROLL
  for (int by = 0; by < kRotations; ++by) {
    store(sums + by * kLanes, load(sums + by * kLanes) + (totals[0][by] + totals[1][by]));
  }
}

template <class Cell>
auto packer_for(Index columns) {
  if (columns > 1) return pack_block<Columns::several, Cell>;
  return columns == 1 ? pack_block<Columns::one, Cell> : pack_block<Columns::none, Cell>;
}

/// Adds the products of a block's first vectors with some other blocks, a square for each.
template <int Rows, int Blocks>
__attribute__((noinline)) void tile(const double* block, const double* others, Index length,
                                    double* sums, Lookahead ahead) {
  Vec totals[Blocks][Rows] = {};
  for (Index line = 0; line < length; line += kPadding) {
    prefetch_lines(ahead, line);
    GRAMFIT_UNROLL
    for (int b = 0; b < Blocks; ++b) fetch(sums + b * kSquare, line * kSquare * 8 / kOuterStep);
    _Pragma("GCC unroll 1") for (Index k = line * kLanes; k != (line + kPadding) * kLanes;
                                 k += kLanes) {
      Vec right[Blocks];
      GRAMFIT_UNROLL
      for (int b = 0; b < Blocks; ++b) right[b] = load(others + b * kBlockStride + k);
      GRAMFIT_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Vec left = splat(block[k + row]);
        GRAMFIT_UNROLL
        for (int b = 0; b < Blocks; ++b)
          totals[b][row] = multiply_add(left, right[b], totals[b][row]);
      }
    }
  }
  GRAMFIT_UNROLL
  for (int b = 0; b < Blocks; ++b) {
    GRAMFIT_UNROLL
    for (int row = 0; row < Rows; ++row) {
      double* to = sums + b * kSquare + row * kLanes;
      store(to, load(to) + totals[b][row]);
    }
  }
}

/// The parts of the workspace, as offsets in doubles.
struct Layout {
  Layout(Index vectors, Index shared)
      : blocks(blocks_of(vectors)),
        shared_blocks(blocks_of(shared)),
        recent_sums((shared_blocks + 1) * kBlockStride),
        sums(squares_before(blocks, shared_blocks) * kSquare),
        descriptions(recent_sums + 2 * sums),
        segments(descriptions + blocks * Index{sizeof(Block) / sizeof(double)}),
        most_segments(4 * vectors) {}

  Index blocks;
  Index shared_blocks;
  /// The packed blocks come first, and the older sums follow these.
  Index recent_sums;
  /// The length of each.
  Index sums;
  Index descriptions;
  Index segments;
  Index most_segments;
};

Index workspace(Index vectors, Index shared) {
  const Layout layout(vectors, shared);
  return layout.segments + layout.most_segments;
}

class Summation {
 public:
  explicit Summation(const OuterSum& sum)
      : sum_(sum),
        layout_(sum.vectors, sum.shared),
        blocks_(reinterpret_cast<Block*>(sum.workspace + layout_.descriptions)),
        segments_(reinterpret_cast<const char**>(sum.workspace + layout_.segments)) {
    for (Index b = 0; b < layout_.blocks; ++b) {
      describe(b, blocks_[b]);
      work_ += kPackingWork + blocks_[b].partners * blocks_[b].vectors;
    }
  }

  void add_step(Index start) {
    const Index length = lesser(kOuterStep, sum_.length - start);
    plan_prefetches(start);
    for (Index b = 0; b < layout_.blocks; ++b) {
      const Block& block = blocks_[b];
      block.pack(sum_, block, start, length, prefetches(kPackingWork));
      for (Index other = 0, left = block.partners; left > 0;) {
        const Index count = left == kTileBlocks + 1 ? 2 : lesser(left, kTileBlocks);
        const Lookahead ahead = prefetches(block.vectors * count);
        with_constant<kLanes>(block.vectors, [&]<int Rows>() __attribute__((always_inline)) {
          with_constant<kTileBlocks>(count, [&]<int Blocks>() __attribute__((always_inline)) {
            tile<Rows, Blocks>(block.packed, sum_.workspace + other * kBlockStride, length,
                               block.sums + (other + 1) * kSquare, ahead);
          });
        });
        other += count;
        left -= count;
      }
    }
  }

  /// Moves the recent sums to the older ones.
  void settle() const {
    double* recent = sum_.workspace + layout_.recent_sums;
    double* older = recent + layout_.sums;
    for (Index at = 0, end = layout_.sums; at < end; at += kLanes) {
      store(older + at, load(older + at) + load(recent + at));
      store(recent + at, Vec{});
    }
  }

  /// Moves the older sums to `out`.
  void finish() const {
    for (Index b = 0; b < layout_.blocks; ++b) {
      const Block& block = blocks_[b];
      const Index first = b * kLanes;
      double* sums = block.sums + layout_.sums;
      for (int by = 0; by < kRotations; ++by) {
        // Half a turn gives each product twice.
        for (int lane = 0; lane < (2 * by == kLanes ? by : kLanes); ++lane) {
          add_product(sum_, first + lane, first + (lane + by) % kLanes, sums[by * kLanes + lane]);
        }
        store(sums + by * kLanes, Vec{});
      }
      for (Index other = 0; other < block.partners; ++other) {
        const Index count = lesser(kLanes, sum_.shared - other * kLanes);
        for (Index row = 0; row < block.vectors; ++row) {
          double* from = sums + (other + 1) * kSquare + row * kLanes;
          double* to = sum_.out.high + (first + row) * sum_.out.stride + other * kLanes;
          store_first(to, load_first(to, count) + load(from), count);
          store(from, Vec{});
        }
      }
    }
  }

 private:
  /// In multiplications of two registers, for each element.
  static constexpr Index kPackingWork = kLanes;
  static constexpr Index kBytesAhead = 8192;

  void describe(Index index, Block& block) const {
    const Index first = index * kLanes;
    Index columns = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const double* cells = sum_.contiguous[first + lane].cells;
      block.columns[lane] = cells != nullptr ? cells : kZeros;
      if (cells == nullptr) continue;
      block.column_lane = lane;
      ++columns;
    }
    block.pack = packer_for<void>(columns);
    for (Index r = 0; r < sum_.interleaved_count; ++r) {
      const Source& source = sum_.interleaved[r].source;
      const Index lane = sum_.interleaved[r].first - first;
      if (lane >= kLanes || lane + source.vectors <= 0) continue;
      block.pack =
          source.element == Element::f64 ? packer_for<double>(columns) : packer_for<float>(columns);
      block.rows = moved(source.data, -lane * cell_size(source));
      block.pitch = source.element_stride * cell_size(source);
      block.begin = greater(lane, 0);
      block.end = lesser(lane + source.vectors, kLanes);
    }
    const Index earlier = lesser(index, layout_.shared_blocks);
    block.shift = sum_.shift + first;
    block.packed = sum_.workspace + earlier * kBlockStride;
    block.sums = sum_.workspace + layout_.recent_sums +
                 squares_before(index, layout_.shared_blocks) * kSquare;
    block.vectors = lesser(kLanes, sum_.vectors - first);
    block.partners = sum_.among_shared || first + kLanes > sum_.shared ? earlier : 0;
  }

  /// Lists the memory of a later step.
  void plan_prefetches(Index start) {
    const Index element =
        start + greater(2, kBytesAhead / kSegment / sum_.vectors + 1) * kOuterStep;
    const Index room = layout_.most_segments;
    const char** segments = segments_;
    Index count = 0;
    for (Index i = 0; i < sum_.vectors; ++i) {
      const Contiguous& vector = sum_.contiguous[i];
      if (vector.continues) segments[count++] = moved(vector.cells, element * 8);
    }
    for (Index r = 0; r < sum_.interleaved_count; ++r) {
      const Source& source = sum_.interleaved[r].source;
      const Index size = cell_size(source);
      const Index pitch = source.element_stride * size;
      const Index width = source.vectors * size;
      const bool whole = pitch < width + kSegment;  // the gaps are not worth skipping
      for (Index k = element; k < element + (whole ? 1 : kOuterStep); ++k) {
        for (Index at = 0; at < (whole ? kOuterStep * pitch : width) && count < room;
             at += kSegment) {
          segments[count++] = moved(source.data, k * pitch + at);
        }
      }
    }
    const Index end = lesser(start + kOuterStep, sum_.length) * sum_.ahead.count / sum_.length;
    for (; listed_ < end && count < room; ++listed_)
      segments[count++] = sum_.ahead.segments[listed_];
    left_ = {segments, count};
    per_work_ = (count << 16) / work_ + 1;
    credit_ = 0xFFFF;
  }

  /// Spreads the prefetches evenly over the work, so that memory stays busy throughout.
  Lookahead prefetches(Index work) {
    credit_ += work * per_work_;
    const Lookahead batch{left_.segments, lesser(credit_ >> 16, left_.count)};
    credit_ &= 0xFFFF;
    left_ = {left_.segments + batch.count, left_.count - batch.count};
    return batch;
  }

  const OuterSum& sum_;
  Layout layout_;
  Block* blocks_;
  const char** segments_;
  Index work_ = 0;
  Lookahead left_;
  Index listed_ = 0;
  /// In 65,536ths of a segment.
  Index per_work_ = 0;
  Index credit_ = 0;
};

void add(const OuterSum& sum) {
  if (sum.vectors <= kOuterFewest) {
    return with_constant<kOuterFewest>(sum.vectors, [&]<int N>() { add_few<N>(sum); });
  }
  Summation summation(sum);
  for (Index start = 0; start < sum.length; start += kOuterStep) summation.add_step(start);
  if (sum.settles || sum.finishes) summation.settle();
  if (sum.finishes) summation.finish();
}

}  // namespace

namespace targets::outer {

extern const OuterKernels GRAMFIT_TARGET;
constinit const OuterKernels GRAMFIT_TARGET = {
    .fewest_in_blocks = kLanes == 8 ? 0 : 28, .workspace = workspace, .add = add};

}  // namespace targets::outer
}  // namespace gramfit::detail

#endif

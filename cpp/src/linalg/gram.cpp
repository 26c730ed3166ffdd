#include "linalg/gram.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <optional>
#include <utility>

#include "linalg/banded_gram.hpp"
#include "linalg/extended_product.hpp"
#include "linalg/outer_sums.hpp"

namespace gramfit::detail {
namespace {

Index panel_length(Index vectors) { return vectors <= 8 || vectors > 400 ? 512 : 256; }

bool takes_outer_sums(const VectorSource& source, Precision precision) {
  return precision == Precision::standard && OuterSums::suits(source);
}

/// Outer sums need no long panels, and many vectors outweigh the cost of a call to `fill`.
Index panel_length(const VectorSource& source, Precision precision) {
  if (!takes_outer_sums(source, precision)) return panel_length(source.vectors);
  return source.vectors > 96 ? kOuterStep : source.vectors > 24 ? kOuterLength / 2 : kOuterLength;
}

/// The sums of one task, in rows of length `shared + 1`.
struct Partial {
  Array high;
  Array low;
  WeightTotals weight_totals = {0, 0};
  bool ready = false;
};

/// One thread's panel, and the products taken from it.
class Worker {
 public:
  Worker(const VectorSource& source, Precision precision)
      : source_(source),
        length_(std::min(panel_length(source, precision), padded(source.elements.size()))),
        stride_(vector_stride(length_)),
        high_(source.vectors * stride_),
        low_(precision == Precision::extended ? high_.size() : 0),
        norms_(low_.empty() ? 0 : source.vectors * kPadding) {
    if (takes_outer_sums(source, precision)) outer_.emplace(source);
  }

  void add(Range elements, Partial& sums, ThreadPool& pool) {
    const Index pitch = vector_stride(source_.shared + 1);
    sums.high.resize(source_.vectors * pitch);
    sums.low.resize(low_.empty() ? 0 : sums.high.size());
    const MutableVectors out{sums.high.data(), pitch, source_.vectors, data_or_null(sums.low)};
    Panel panel{{high_.data(), stride_, source_.vectors, data_or_null(low_)}};
    outer_ ? outer_->add(elements, length_, panel, out, pool)
           : add_packed(elements, panel, out, pool);
    sums.weight_totals = panel.weight_totals;
  }

 private:
  static double* data_or_null(Array& array) { return array.empty() ? nullptr : array.data(); }

  void add_packed(Range elements, Panel& panel, const MutableVectors& out, ThreadPool& pool) {
    for (Index first = elements.begin; first < elements.end; first += length_) {
      const Index last = std::min(first + length_, elements.end);
      source_.fill({first, last}, panel);
      ahead_.clear();
      if (source_.locate && source_.vectors > 4) {  // for fewer, `pack` prefetches
        source_.locate({last, std::min(last + length_, elements.end)}, length_ * 8, ahead_);
      }
      multiply(panel, padded(last - first), out, pool);
    }
  }

  void multiply(const Panel& panel, Index length, const MutableVectors& out, ThreadPool& pool) {
    const auto vectors = [&](Range range) {
      const MutableVectors part = panel.slice(range.begin, range.size());
      return Vectors{part.high, part.stride, part.count, panel.has_low ? part.low : nullptr};
    };
    if (!low_.empty()) kernels().lane_norms(vectors({0, source_.vectors}), length, norms_.data());
    Lookahead ahead{ahead_.data(), std::ssize(ahead_)};
    const auto product = [&](Range a, Range b, Index column, bool triangle) {
      Product job{vectors(a), vectors(b), length, Panel{out}.slice(a.begin, a.size()), triangle};
      job.out.high += column;
      if (!low_.empty()) {
        job.out.low += column;
        job.a_norms = &norms_[a.begin * kPadding];
        job.b_norms = &norms_[b.begin * kPadding];
      }
      job.ahead = std::exchange(ahead, {});
      low_.empty() ? kernels().multiply(job) : extended_.multiply(job);
    };
    // The first vector after the shared ones joins their triangle, so one target needs no other
    // product. A very large triangle is done in bands, with a check for interrupts after each.
    constexpr Index kBand = 1536;
    const Index shared = source_.shared;
    const Index corner = source_.among_shared ? std::min(shared + 1, source_.vectors) : shared;
    for (Index b = 0; source_.among_shared && b * kBand < corner; ++b) {
      const Range band = piece(b, kBand, corner);
      product(band, band, band.begin, true);
      if (b > 0) product(band, {0, band.begin}, 0, false);
      if (corner > 64) pool.poll();
    }
    if (corner < source_.vectors) product({corner, source_.vectors}, {0, shared}, 0, false);
    for (Index i = corner; i < source_.vectors; ++i) product({i, i + 1}, {i, i + 1}, shared, true);
  }

  const VectorSource& source_;
  Index length_;
  Index stride_;
  Array high_;
  Array low_;
  Array norms_;
  ExtendedProduct extended_;
  std::optional<OuterSums> outer_;
  std::vector<const char*> ahead_;
};

/// Moves a task's sums into the total, and leaves them zero.
void merge_into(Gram& total, Partial& sums, const VectorSource& source) {
  const Index shared = source.shared;
  const Index pitch = vector_stride(shared + 1);
  for (Index i = source.among_shared ? 0 : shared; i < source.vectors; ++i) {
    const Index count = std::min(i, shared) + 1;
    double* high = &sums.high[i * pitch];
    double* low = sums.low.empty() ? nullptr : &sums.low[i * pitch];
    ExtendedVector& into = i < shared ? total.shared.cells : total.others[i - shared];
    into.add(i < shared ? Symmetric::start(i) : 0, count, 1.0, {high, low});
    std::fill_n(high, count, 0.0);
    if (low != nullptr) std::fill_n(low, count, 0.0);
  }
  total.weight_totals.positive += sums.weight_totals.positive;
  total.weight_totals.log_sum += sums.weight_totals.log_sum;
  sums.ready = false;
}

/// Tasks are long enough to outweigh a thread's start and the merge of their sums, and short enough
/// that sums in double stay accurate. Their number is a power of two, to balance the load.
Index elements_per_task(const VectorSource& source, Precision precision) {
  constexpr Index kLeastWork = 12'000'000;
  const Index panel = panel_length(source.vectors);
  const Index work_per_element =
      source.vectors * (source.shared + 64) * (precision == Precision::extended ? 3 : 1);
  const Index least = std::clamp<Index>(kLeastWork / work_per_element, 8 * panel, 128 * panel);
  const Index elements = source.elements.size();
  const Index fewest = elements >= 512 && elements > 2 * kLeastWork / work_per_element ? 2 : 1;
  const auto tasks = std::bit_floor<std::uint64_t>(std::max<Index>(elements / least, fewest));
  return padded(ceil_div(elements, static_cast<Index>(tasks)));
}

}  // namespace

double gram_memory(Index vectors, Index shared, Precision precision, int workers) {
  const double cells = static_cast<double>(vectors) * static_cast<double>(shared + 1);
  const double panel = static_cast<double>(vectors) * static_cast<double>(panel_length(vectors));
  return 2 * cells + (cells + panel) * workers * (precision == Precision::extended ? 2 : 1);
}

Gram gram(const VectorSource& source, Precision precision, ThreadPool& pool) {
  Gram total{Symmetric(source.among_shared ? source.shared : 0),
             std::vector(source.vectors - source.shared, ExtendedVector(source.shared + 1))};
  if (source.elements.size() == 0) return total;
  if (precision == Precision::standard && total.shared.size > 0 && suits_bands(source)) {
    add_by_bands(source, total, pool);
    return total;
  }
  const Index length = elements_per_task(source, precision);
  const Index tasks = ceil_div(source.elements.size(), length);
  const Index threads = pool.workers(tasks);

  // Partial sums are merged in task order, whichever thread made them. Small ones get spare slots,
  // so that a slow thread does not hold up the others.
  const Index slots = threads > 1 && source.vectors < 256 ? 4 * threads : threads;
  std::vector<Partial> partials(slots);
  std::vector<std::optional<Worker>> workers(threads);
  std::atomic<Index> merged = 0;
  std::mutex mutex;
  pool.run(tasks, [&](Index task, int thread) {
    auto& slot = workers[thread];
    Worker& worker = slot ? *slot : slot.emplace(source, precision);
    pool.wait_until([&] { return task < merged + slots; });
    const Range range = piece(task, length, source.elements.size());
    Partial& sums = partials[task % slots];
    worker.add({source.elements.begin + range.begin, source.elements.begin + range.end}, sums,
               pool);
    const std::scoped_lock lock(mutex);
    sums.ready = true;
    for (; partials[merged % slots].ready; ++merged) {
      merge_into(total, partials[merged % slots], source);
    }
  });
  return total;
}

}  // namespace gramfit::detail

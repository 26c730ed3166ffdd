#include "linalg/banded_gram.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "linalg/strips.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kLength = 256;
constexpr Index kFilledAtOnce = 64;
/// A band of a panel fits in the second-level cache.
constexpr Index kWidestBand = 8 * kTileWidth;
/// Sums go into the total after so many panels, which keeps them accurate.
constexpr Index kPanelsPerMerge = 16;

class BandedSums {
 public:
  BandedSums(const VectorSource& source, Gram& total, ThreadPool& pool)
      : source_(source),
        total_(total),
        pool_(pool),
        width_(std::min(kWidestBand, source.shared / (8 * kTileWidth) * kTileWidth + kTileWidth)),
        sums_(ceil_div(source.shared, width_)),
        strips_(source.vectors, kLength),
        buffers_(pool.workers(kLength / kFilledAtOnce)) {}

  void add(Range elements, bool merges) {
    fill(elements);
    pool_.run(std::ssize(sums_), [&](Index b, int /*worker*/) {
      const Range band = piece(b, width_, source_.shared);
      const Range rows{band.begin, source_.vectors};
      sums_[b].resize(rows.size() * width_);
      strips_.add_products(rows, band, elements.size(), 1, sums_[b].data(), width_);
      if (merges) merge(band, sums_[b]);
    });
  }

 private:
  void fill(Range elements) {
    const Index others = source_.vectors - source_.shared;
    const Index count = ceil_div(elements.size(), kFilledAtOnce);
    std::array<Panel, kLength / kFilledAtOnce> parts{};
    Array squares(count * others);
    pool_.run(count, [&](Index k, int worker) {
      auto& slot = buffers_[worker];
      VectorBuffer& buffer = slot ? *slot : slot.emplace(source_.vectors, kFilledAtOnce);
      const Range own = piece(k, kFilledAtOnce, elements.size());
      parts[k].vectors = buffer.out();
      source_.fill({elements.begin + own.begin, elements.begin + own.end}, parts[k]);
      strips_.pack(buffer.vectors(), 0, own);
      for (Index i = 0; i < others; ++i) {
        const double* vector = buffer[source_.shared + i];
        squares[k * others + i] = kernels().dot(vector, vector, own.size());
      }
    });
    for (Index k = 0; k < count; ++k) {
      total_.weight_totals.positive += parts[k].weight_totals.positive;
      total_.weight_totals.log_sum += parts[k].weight_totals.log_sum;
      for (Index i = 0; ExtendedVector& products : total_.others)
        products.set(source_.shared, products[source_.shared] + squares[k * others + i++]);
    }
  }

  void merge(Range band, Array& sums) {
    const Index shared = source_.shared;
    for (Index i = band.begin; i < source_.vectors; ++i) {
      ExtendedVector& into = i < shared ? total_.shared.cells : total_.others[i - shared];
      into.add((i < shared ? Symmetric::start(i) : 0) + band.begin,
               std::min(i + 1, band.end) - band.begin, 1.0,
               {&sums[(i - band.begin) * width_], nullptr});
    }
    sums.clear();
  }

  const VectorSource& source_;
  Gram& total_;
  ThreadPool& pool_;
  Index width_;
  /// For each band, its products with the vectors from its first on.
  std::vector<Array> sums_;
  Strips strips_;
  std::vector<std::optional<VectorBuffer>> buffers_;
};

}  // namespace

bool suits_bands(const VectorSource& source) {
  return source.shared > 1000 && source.vectors < 2 * source.shared &&
         source.elements.size() < 8 * source.shared;
}

void add_by_bands(const VectorSource& source, Gram& total, ThreadPool& pool) {
  BandedSums sums(source, total, pool);
  const auto [first, last] = source.elements;
  const Index panels = ceil_div(last - first, kLength);
  for (Index k = 0; k < panels; ++k) {
    const Range own = piece(k, kLength, last - first);
    sums.add({first + own.begin, first + own.end},
             (k + 1) % kPanelsPerMerge == 0 || k + 1 == panels);
  }
}

}  // namespace gramfit::detail

#include "inference/group_totals.hpp"

#include <algorithm>
#include <bit>

#include "inference/rows.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

/// One way's totals. Each part has a table for the range of clusters that its rows are in, which is
/// short if they are sorted. The first part's is the whole, to which the others are added in order.
class Totals {
 public:
  Totals(const Clusters& clusters, const GroupedPass& pass, Index parts, Index length)
      : clusters_(clusters),
        columns_(pass.vectors),
        disjoint_(clusters.count == pass.observations),
        ranges_(parts, {clusters.count, 0}) {
    for (Index p = 0; p < parts && !disjoint_ && clusters.count > 0; ++p) {
      const Range rows = piece(p, length, pass.rows);
      std::uint32_t least = clusters.count;  // as unsigned, -1 is never the least
      std::int32_t greatest = -1;
      for (Index i = rows.begin; i < rows.end; ++i) {
        least = std::min(least, static_cast<std::uint32_t>(clusters.codes[i]));
        greatest = std::max(greatest, clusters.codes[i]);
      }
      ranges_[p] = {least, greatest + 1};
    }
    ranges_[0] = {0, clusters.count};
  }

  /// The rows of all tables but the first.
  [[nodiscard]] Index extra_rows() const {
    Index total = -clusters_.count;
    for (const Range range : ranges_) total += std::max<Index>(range.size(), 0);
    return total;
  }

  void halve_parts() {
    for (std::size_t p = 0; p < ranges_.size() / 2; ++p) {
      ranges_[p] = {std::min(ranges_[2 * p].begin, ranges_[2 * p + 1].begin),
                    std::max(ranges_[2 * p].end, ranges_[2 * p + 1].end)};
    }
    ranges_.resize(ranges_.size() / 2);
  }

  void allocate(ThreadPool& pool) {
    require_memory(static_cast<double>(clusters_.count + extra_rows()) *
                       static_cast<double>(RowTable::width_for(columns_)),
                   text("The scores of ", clusters_.count, " groups"), "Use fewer groups, or HC3");
    for (const Range range : ranges_) {
      const RowTable& table = tables_.emplace_back(std::max<Index>(range.size(), 0), columns_);
      pool.split(table.rows(), ceil_div(1 << 18, columns_), [&](Range own) { table.clear(own); });
    }
  }

  void add(Index part, Range rows, const RowTable& block) const {
    constexpr Index kAhead = 8;
    if (clusters_.count == 0) return;
    if (disjoint_) part = 0;
    const RowTable& table = tables_[part];
    const Index first = ranges_[part].begin;
    const Index width = table.width();
    const RowAdder add_row(width);
    // A table that stays in cache needs no prefetching.
    const Index fetched = table.rows() * width > 50'000 ? rows.size() - kAhead : 0;
    const std::int32_t* codes = &clusters_.codes[rows.begin];
    for (Index i = 0; i < rows.size(); ++i) {
      if (i < fetched && codes[i + kAhead] >= 0) {
        const double* later = table[codes[i + kAhead] - first];
        for (Index l = 0; l < std::min<Index>(width, 32); l += 8) __builtin_prefetch(later + l, 1);
      }
      if (codes[i] >= 0) add_row(table[codes[i] - first], 1, block[i]);
    }
  }

  RowTable merged(ThreadPool& pool) {
    pool.split(clusters_.count, ceil_div(1 << 16, columns_), [&](Range own) {
      for (std::size_t p = 1; p < tables_.size(); ++p) {
        const Index begin = std::max(own.begin, ranges_[p].begin);
        const Index count = std::min(own.end, ranges_[p].end) - begin;
        if (count <= 0) continue;
        kernels().add_scaled(tables_[0][begin], 1, tables_[p][begin - ranges_[p].begin],
                             count * tables_[0].width());
      }
    });
    return std::move(tables_[0]);
  }

 private:
  const Clusters& clusters_;
  Index columns_;
  /// No two rows share a cluster, so all parts can write to one table.
  bool disjoint_;
  std::vector<Range> ranges_;
  std::vector<RowTable> tables_;
};

}  // namespace

RowTable::RowTable(Index rows, Index columns) : rows_(rows), width_(width_for(columns)) {
  const std::size_t bytes = rows * width_ * sizeof(double);
  cells_ = {static_cast<double*>(allocate_aligned(bytes)), Release{bytes}};
}

void RowTable::set(Index first, const Vectors& vectors, Index length) const {
  double* out = (*this)[first];
  if (vectors.count >= kPadding) {
    kernels().pack({vectors.high, Element::f64, length, vectors.count, 1, vectors.stride}, nullptr,
                   out, width_);
    return;
  }
  clear({first, first + length});
  for (Index l = 0; l < vectors.count; ++l) {
    const double* vector = vectors.high + l * vectors.stride;
    for (Index i = 0; i < length; ++i) out[i * width_ + l] = vector[i];
  }
}

Index parts_for(Index rows, Index vectors) {
  const Index least = std::max({kBatchRows, 8 * vectors, 4'000'000 / (vectors * (vectors + 64))});
  const Index most = std::clamp<Index>(rows / least, 1, kMostParts);
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most)));
}

std::vector<RowTable> add_by_group(const GroupedPass& pass, std::span<const Clusters* const> ways,
                                   ThreadPool& pool) {
  Index parts = parts_for(pass.rows, pass.vectors);
  Index length = ceil_div(pass.rows, parts);
  std::vector<Totals> totals;
  for (const Clusters* way : ways) totals.emplace_back(*way, pass, parts, length);
  const auto is_costly = [&](const Totals& way) { return way.extra_rows() > pass.rows / 16; };
  for (; parts > 2 && std::ranges::any_of(totals, is_costly); parts /= 2, length *= 2) {
    for (Totals& way : totals) way.halve_parts();
  }
  for (Totals& way : totals) way.allocate(pool);

  pool.run(parts, [&](Index part, int /*worker*/) {
    const Range own = piece(part, length, pass.rows);
    const Index batch_rows = pass.inspect ? kBatchRows : kBlockRows;
    VectorBuffer batch(pass.vectors, std::min(batch_rows, own.size()));
    const RowTable block(kBlockRows, pass.vectors);
    for (Index first = own.begin; first < own.end; first += batch_rows, pool.poll()) {
      const Index last = std::min(first + batch_rows, own.end);
      for (Index begin = first; begin < last; begin += kBlockRows) {
        const Range rows{begin, std::min(begin + kBlockRows, last)};
        double* cells = batch[0] + (begin - first);
        pass.write(rows, {cells, batch.stride(), pass.vectors});
        if (!totals.empty()) block.set(0, {cells, batch.stride(), pass.vectors}, rows.size());
        for (const Totals& way : totals) way.add(part, rows, block);
      }
      if (pass.inspect) pass.inspect(part, {first, last}, batch);
    }
  });
  std::vector<RowTable> result;
  result.reserve(totals.size());
  for (Totals& way : totals) result.push_back(way.merged(pool));
  return result;
}

}  // namespace gramfit::detail

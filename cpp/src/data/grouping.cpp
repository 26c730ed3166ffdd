#include "data/grouping.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <optional>

#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// An id as an unsigned integer that sorts as the id does. A row's key may be absent.
using Key = std::uint64_t;
using CodeSpan = std::span<std::int32_t>;

constexpr Key kSign = Key{1} << 63;
constexpr Index kRowsPerTask = 1 << 17;
constexpr Index kMostGroups = std::numeric_limits<std::int32_t>::max();

template <class T>
Key key_of(T id) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key>(id == 0 ? 0.0 : static_cast<double>(id));
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return std::is_signed_v<T> ? static_cast<Key>(id) ^ kSign : static_cast<Key>(id);
  }
}

void renumber(CodeSpan codes, const Codes& numbers, ThreadPool& pool) {
  pool.split(std::ssize(codes), kRowsPerTask, [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      if (codes[i] >= 0) codes[i] = numbers[codes[i]];
    }
  });
}

/// For keys from `least` to below `least + width`.
template <class Read>
std::vector<Index> by_table(const Read& read, Key least, Index width, CodeSpan codes,
                            ThreadPool& pool) {
  std::vector<Index> first_rows(width, -1);
  for (Index task = ceil_div(std::ssize(codes), kRowsPerTask); task-- > 0; pool.poll()) {
    const Range rows = piece(task, kRowsPerTask, std::ssize(codes));
    for (Index i = rows.end; i-- > rows.begin;) {  // backwards, so that the first row stays
      const std::optional<Key> key = read(i);
      codes[i] = key ? static_cast<std::int32_t>(*key - least) : -1;
      if (key) first_rows[*key - least] = i;
    }
  }
  Codes numbers(width);
  std::int32_t count = 0;
  for (Index k = 0; k < width; ++k) {
    numbers[k] = count;
    first_rows[count] = first_rows[k];
    count += first_rows[k] >= 0 ? 1 : 0;
  }
  if (count < width) renumber(codes, numbers, pool);
  first_rows.resize(count);
  return first_rows;
}

/// Numbers keys as they first appear. Open addressing, at most half full.
class KeyTable {
 public:
  struct Slot {
    Key key = 0;
    std::int32_t code = -1;
  };

  [[nodiscard]] const std::vector<Key>& keys() const { return keys_; }
  void prefetch(Key key) const { __builtin_prefetch(&slots_[home(key)]); }

  std::int32_t code_of(Key key) {
    Slot& slot = find(key);
    if (slot.code >= 0) return slot.code;
    require(std::ssize(keys_) < kMostGroups, "there are more than ", kMostGroups, " groups");
    const auto code = static_cast<std::int32_t>(keys_.size());
    slot = {key, code};
    keys_.push_back(key);
    if (2 * keys_.size() > slots_.size()) grow();
    return code;
  }

 private:
  /// Two rounds of mixing, since ids are often multiples of a large number.
  [[nodiscard]] std::size_t home(Key key) const {
    key = (key ^ (key >> 32)) * 0x9E3779B97F4A7C15;
    return ((key ^ (key >> 29)) * 0xBF58476D1CE4E5B9) >> (64 - bits_);
  }

  Slot& find(Key key) {
    std::size_t at = home(key);
    while (slots_[at].key != key && slots_[at].code >= 0) at = (at + 1) & (slots_.size() - 1);
    return slots_[at];
  }

  void grow() {
    bits_ += bits_ < 18 ? 2 : 1;
    slots_.assign(std::size_t{1} << bits_, {});
    for (std::int32_t code = 0; const Key key : keys_) find(key) = {key, code++};
  }

  int bits_ = 10;
  std::vector<Slot, AlignedAllocator<Slot>> slots_{std::size_t{1} << bits_};
  std::vector<Key> keys_;
};

/// The keys' codes in the order of the keys, by a radix sort that skips the digits they share.
Codes sorted_codes(const std::vector<Key>& keys, ThreadPool& pool) {
  constexpr int kBits = 11;
  Codes order(keys.size());
  Codes next(keys.size());
  Key varying = 0;
  for (std::int32_t code = 0; const Key key : keys) {
    varying |= key ^ keys.front();
    order[code] = code;
    ++code;
  }
  for (int shift = 0; shift < 64; shift += kBits, pool.poll()) {
    const auto digit = [shift](Key key) { return (key >> shift) & ((1 << kBits) - 1); };
    if (digit(varying) == 0) continue;
    std::array<Index, (1 << kBits) + 1> starts = {};
    for (const Key key : keys) ++starts[digit(key) + 1];
    for (std::size_t d = 1; d < starts.size(); ++d) starts[d] += starts[d - 1];
    for (const std::int32_t code : order) next[starts[digit(keys[code])]++] = code;
    order.swap(next);
  }
  return order;
}

template <class Read>
std::vector<Index> by_hashing(const Read& read, CodeSpan codes, GroupOrder order,
                              ThreadPool& pool) {
  constexpr Index kAhead = 16;
  const Index n = std::ssize(codes);
  KeyTable table;
  std::vector<Index> first_rows;
  for (Index i = 0; i < n; ++i) {
    if (i + kAhead < n) table.prefetch(read(i + kAhead).value_or(0));
    const std::optional<Key> key = read(i);
    codes[i] = key ? table.code_of(*key) : -1;
    if (codes[i] == std::ssize(first_rows)) first_rows.push_back(i);
    if (i % kRowsPerTask == 0) pool.poll();
  }
  if (order == GroupOrder::any || std::ranges::is_sorted(table.keys())) return first_rows;
  Codes ranks(first_rows.size());
  std::vector<Index> sorted_rows;
  for (const std::int32_t code : sorted_codes(table.keys(), pool)) {
    ranks[code] = static_cast<std::int32_t>(sorted_rows.size());
    sorted_rows.push_back(first_rows[code]);
  }
  renumber(codes, ranks, pool);
  return sorted_rows;
}

template <class Read>
std::vector<Index> number_keys(const Read& read, CodeSpan codes, GroupOrder order,
                               ThreadPool& pool) {
  Key least = ~Key{0};
  Key greatest = 0;
  std::mutex mutex;
  pool.split(std::ssize(codes), kRowsPerTask, [&](Range rows) {
    Key low = ~Key{0};
    Key high = 0;
    for (Index i = rows.begin; i < rows.end; ++i) {
      const std::optional<Key> key = read(i);
      low = std::min(low, key.value_or(low));
      high = std::max(high, key.value_or(high));
    }
    const std::scoped_lock lock(mutex);
    least = std::min(least, low);
    greatest = std::max(greatest, high);
  });
  const auto widest = static_cast<Key>(std::min<Index>(2 * std::ssize(codes) + 256, kMostGroups));
  if (least > greatest || greatest - least >= widest) return by_hashing(read, codes, order, pool);
  return by_table(read, least, static_cast<Index>(greatest - least) + 1, codes, pool);
}

/// Gaps turn whole ids into doubles. As integers, they may fit a direct table.
bool are_whole(const DenseView& ids) {
  for (Index i = 0; i < ids.rows; ++i) {
    const double id = static_cast<const double*>(ids.data)[i * ids.row_stride];
    if (std::isnan(id)) continue;
    if (std::abs(id) > 0x1p53 || static_cast<double>(static_cast<Index>(id)) != id) return false;
  }
  return true;
}

std::vector<Index> number_ids(const DenseView& ids, CodeSpan codes, GroupOrder order,
                              ThreadPool& pool) {
  require(ids.cols == 1 && ids.pieces.empty() && ids.element != Element::indicator,
          "ids must be one column of numbers, in one piece");
  require(ids.rows == std::ssize(codes), "there are ", ids.rows, " ids for ", codes.size(),
          " rows");
  const auto number = [&]<class Stored, class Id = Stored>(Stored, Id = {}) {
    const auto read = [cells = static_cast<const Stored*>(ids.data), stride = ids.row_stride,
                       gaps = ids.gaps](Index i) -> std::optional<Key> {
      if (gaps.marks != nullptr && gaps.marks[i * gaps.row_stride] != 0) return std::nullopt;
      const Stored id = cells[i * stride];
      if constexpr (std::is_floating_point_v<Stored>) {
        if (std::isnan(id)) return std::nullopt;
      }
      return key_of(static_cast<Id>(id));
    };
    return number_keys(read, codes, order, pool);
  };
  switch (ids.element) {
    case Element::f64:
      return are_whole(ids) ? number(double{}, std::int64_t{}) : number(double{});
    case Element::f32:
      return number(float{});
    case Element::i64:
      return number(std::int64_t{});
    case Element::i32:
      return number(std::int32_t{});
    case Element::u64:
      return number(std::uint64_t{});
    case Element::boolean:
      return number(std::uint8_t{}, bool{});
    default:
      return number(std::uint8_t{});
  }
}

}  // namespace

Numbering Numbering::of(const DenseView& ids, GroupOrder order, ThreadPool& pool) {
  Numbering result{Codes(ids.rows), {}};
  result.first_rows = number_ids(ids, result.codes, order, pool);
  return result;
}

Numbering Numbering::of_pairs(std::span<const std::int32_t> first,
                              std::span<const std::int32_t> second, Index second_count,
                              GroupOrder order, ThreadPool& pool) {
  const auto read = [=](Index i) -> std::optional<Key> {
    if (first[i] < 0 || second[i] < 0) return std::nullopt;
    return first[i] * second_count + second[i];
  };
  Numbering result{Codes(first.size()), {}};
  result.first_rows = number_keys(read, result.codes, order, pool);
  return result;
}

}  // namespace gramfit::detail

namespace gramfit {

std::vector<Index> number_groups(std::span<const DenseView> keys, std::span<std::int32_t> codes,
                                 GroupOrder order, const Execution& execution) {
  using namespace detail;
  require(!keys.empty(), "there are no keys to group by");
  ThreadPool pool(execution);
  std::vector<Index> first_rows = number_ids(keys.front(), codes, order, pool);
  for (const DenseView& key : keys.subspan(1)) {
    require(key.rows == keys.front().rows, "the keys differ in their numbers of rows");
    const Numbering next = Numbering::of(key, order, pool);
    Numbering pairs = Numbering::of_pairs(codes, next.codes, next.count(), order, pool);
    std::ranges::copy(pairs.codes, codes.begin());
    first_rows = std::move(pairs.first_rows);
  }
  return first_rows;
}

}  // namespace gramfit

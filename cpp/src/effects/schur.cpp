#include "effects/schur.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>
#include <utility>

#include "support/extended.hpp"

namespace gramfit::detail {
namespace {

/// A hash of a group's cells, in any order, as far as factor `f` and those after it see them.
/// Should two groups collide, S is only less exact, which refinement against the rows makes up for.
std::uint64_t pattern_of(const Cells& cells, Index group, Index f) {
  const auto [begin, end] = cells.cells_of(group);
  std::uint64_t pattern = 0;
  for (Index cell = begin; cell < end; ++cell) {
    std::uint64_t bits = mixed(std::bit_cast<std::uint64_t>(cells.weight(cell)));
    for (Index other = f; other < cells.factors(); ++other) {
      bits = mixed(bits + cells.codes(other)[cell]);
    }
    pattern += mixed(bits);
  }
  return pattern;
}

}  // namespace

Links::Links(const Cells& cells, ThreadPool& pool) : cells_(cells), factors_(cells.factors()) {
  each_pass(cells.factors(), cells.size(), pool, [&](Index f) { find(f, pool); });
}

void Links::find(Index f, ThreadPool& pool) {
  const std::int32_t* codes = cells_.codes(f);
  std::vector<Index> groups;
  std::vector<std::uint64_t> hashes;
  for (Index g = 0; g < cells_.groups(); ++g) {
    const Range own = cells_.cells_of(g);
    const auto differs = [&](std::int32_t code) { return code != codes[own.begin]; };
    if (std::none_of(codes + own.begin, codes + own.end, differs)) continue;
    groups.push_back(g);
    hashes.push_back(pattern_of(cells_, g, f));
  }
  auto& [patterns, starts, links, work] = factors_[f];
  const Numbering alike = Numbering::of(column(hashes), GroupOrder::any, pool);
  for (const Index first : alike.first_rows) patterns.push_back({groups[first], 0});
  for (const Index k : alike.codes) ++patterns[k].count;

  const auto each_link = [&, &patterns = patterns](const auto& visit) {
    Codes last(cells_.levels_of(f).size(), -1);
    for (std::int32_t k = 0; k < std::ssize(patterns); ++k) {
      const Range own = cells_.cells_of(patterns[k].group);
      for (Index cell = own.begin; cell < own.end; ++cell) {
        if (std::exchange(last[codes[cell]], k) != k) visit(codes[cell], k, own.size());
      }
    }
  };
  std::vector<Index> next(cells_.levels_of(f).size() + 1);
  Index visits = 0;
  each_link([&](Index code, Index /*pattern*/, Index size) {
    ++next[code + 1];
    visits += size;
  });
  std::partial_sum(next.begin(), next.end(), next.begin());
  starts = next;
  links.resize(next.back());
  each_link([&, out = links.data()](Index code, std::int32_t k, Index /*size*/) {
    out[next[code]++] = k;
  });
  work = static_cast<double>(visits) * static_cast<double>(cells_.factors() - f);
}

double Links::work() const {
  double total = 0;
  for (const OfFactor& factor : factors_) total += factor.work;
  return total;
}

/// Row i of S is S times the indicator of level i, to which only the groups that link it add.
class Links::RowMaker {
 public:
  explicit RowMaker(const Links& links)
      : links_(links),
        cells_(links.cells_),
        recent_(cells_.levels()),
        totals_(cells_.levels()),
        owners_(cells_.levels(), -1),
        touched_(cells_.levels() + 1) {}

  void append(Index f, std::int32_t code, SparseTriangle& out) {
    const OfFactor& own = links_.factors_[f];
    const Range block = cells_.levels_of(f);
    const auto level = static_cast<std::int32_t>(block.begin + code);
    count_ = 0;
    for (Index at = own.starts[code], end = own.starts[code + 1]; at < end;) {
      // Long sums of equal terms err systematically, which would hide the null space.
      for (const Index stop = std::min(end, at + 256); at < stop; ++at) {
        if (cells_.weights() != nullptr) {
          add_group(f, code, own.patterns[own.links[at]],
                    [w = cells_.weights()](Index c) { return w[c]; });
        } else {
          add_group(f, code, own.patterns[own.links[at]], [](Index /*cell*/) { return 1; });
        }
      }
      for (const Index j : touched()) totals_[j] += std::exchange(recent_[j], 0);
    }
    double diagonal = 0;
    for (const Index j : touched()) {
      const double value = std::exchange(totals_[j], 0.0).high;
      if (j != level && j < block.end) diagonal -= value;
      if (j > level && value != 0) out.add(j, value);
    }
    out.end_row(diagonal);
  }

 private:
  [[nodiscard]] std::span<const std::int32_t> touched() const {
    return {touched_.data(), static_cast<std::size_t>(count_)};
  }

  template <class Weight>
  void add_group(Index f, std::int32_t code, Pattern pattern, const Weight& weight) {
    const auto [group, repeats] = pattern;
    const auto [begin, end] = cells_.cells_of(group);
    const auto level = static_cast<std::int32_t>(cells_.levels_of(f).begin + code);
    const std::int32_t* own = cells_.codes(f);
    decltype(weight(0)) mass = 0;
    for (Index cell = begin; cell < end; ++cell) mass += own[cell] == code ? weight(cell) : 0;
    const double share = mass * cells_.inverse_masses()[group];
    const double centred[] = {-share * repeats, (1 - share) * repeats};
    double* recent = recent_.data();
    std::int32_t* owners = owners_.data();
    std::int32_t* touched = touched_.data();
    Index count = count_;
    for (Index other = f; other < cells_.factors(); ++other) {
      const std::int32_t* codes = cells_.codes(other);
      const auto offset = static_cast<std::int32_t>(cells_.levels_of(other).begin);
      for (Index cell = begin; cell < end; ++cell) {
        const std::int32_t j = offset + codes[cell];
        recent[j] += weight(cell) * centred[own[cell] == code ? 1 : 0];
        if (owners[j] == level) continue;
        owners[j] = level;
        touched[count++] = j;
      }
    }
    count_ = count;
  }

  const Links& links_;
  const Cells& cells_;
  Array recent_;
  std::vector<Extended> totals_;
  /// The last row that touched each level, and the `count_` levels that this one has.
  Codes owners_;
  Codes touched_;
  Index count_ = 0;
};

std::optional<SparseTriangle> Links::schur_complement(Index most_entries, ThreadPool& pool) const {
  struct Task {
    Index factor;
    Range codes;
    SparseTriangle rows = {};
  };
  std::vector<Task> tasks;
  for (Index f = 0; f < cells_.factors(); ++f) {
    const Index levels = cells_.levels_of(f).size();
    const Index size = ceil_div(levels, 1 + static_cast<Index>(factors_[f].work / 5e5));
    for (Index k = 0; k * size < levels; ++k) tasks.push_back({f, piece(k, size, levels)});
  }
  std::vector<std::optional<RowMaker>> makers(pool.workers(std::ssize(tasks)));
  std::atomic<Index> entries = 0;
  const auto make = [&](Index t, int worker) {
    if (entries > most_entries) return;
    auto& slot = makers[worker];
    RowMaker& maker = slot ? *slot : slot.emplace(*this);
    auto& [f, codes, rows] = tasks[t];
    for (Index code = codes.begin; code < codes.end; ++code) {
      maker.append(f, static_cast<std::int32_t>(code), rows);
    }
    entries += rows.starts.back();
  };
  if (work() > 2e5) {
    pool.run(std::ssize(tasks), make);
  } else {
    for (Index t = 0; t < std::ssize(tasks); ++t) make(t, 0);
  }
  if (entries > most_entries) return std::nullopt;

  SparseTriangle whole;
  whole.columns.reserve(entries);
  whole.values.reserve(entries);
  for (Task& task : tasks) {
    const SparseTriangle rows = std::move(task.rows);
    const Index before = whole.starts.back();
    for (const Index end : std::span(rows.starts).subspan(1)) whole.starts.push_back(before + end);
    whole.columns.insert(whole.columns.end(), rows.columns.begin(), rows.columns.end());
    whole.values.insert(whole.values.end(), rows.values.begin(), rows.values.end());
    whole.diagonal.insert(whole.diagonal.end(), rows.diagonal.begin(), rows.diagonal.end());
  }
  return whole;
}

}  // namespace gramfit::detail

#include "effects/schur.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "support/extended.hpp"

namespace gramfit::detail {
namespace {

/// Calls `visit(code, group)` once for each level of a factor in each group that links it.
template <class Visit>
void each_link(const Cells& cells, Index f, const Visit& visit) {
  const std::int32_t* codes = cells.codes(f);
  Codes last_group(cells.levels_of(f).size(), -1);
  for (std::int32_t g = 0; g < cells.groups(); ++g) {
    const auto [begin, end] = cells.cells_of(g);
    const auto differs = [&, begin = begin](std::int32_t code) { return code != codes[begin]; };
    if (!cells.has_ridge() && std::none_of(codes + begin, codes + end, differs)) continue;
    for (Index cell = begin; cell < end; ++cell) {
      if (std::exchange(last_group[codes[cell]], g) != g) visit(codes[cell], g);
    }
  }
}

}  // namespace

Links::Links(const Cells& cells, ThreadPool& pool) : cells_(cells), factors_(cells.factors()) {
  each_pass(cells.factors(), cells.size(), pool, [&](Index f) {
    std::vector<Index> starts(cells.levels_of(f).size() + 2);
    Index visits = 0;
    each_link(cells, f, [&](Index code, Index g) {
      ++starts[code + 2];
      visits += cells.cells_of(g).size();
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    Codes groups(starts.back());
    each_link(cells, f, [&](Index code, std::int32_t g) { groups[starts[code + 1]++] = g; });
    factors_[f] = {std::move(starts), std::move(groups),
                   static_cast<double>(visits) * static_cast<double>(cells.factors() - f)};
  });
}

double Links::work() const {
  double total = 0;
  for (const OfFactor& factor : factors_) total += factor.work;
  return total;
}

/// Row i of S is S times the indicator of level i, to which only the groups that link it add.
class Links::RowMaker {
 public:
  RowMaker(const Links& links, const Array& excess)
      : links_(links),
        cells_(links.cells_),
        excess_(excess),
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
          add_group(f, code, own.groups[at], [w = cells_.weights()](Index c) { return w[c]; });
        } else {
          add_group(f, code, own.groups[at], [](Index /*cell*/) { return 1; });
        }
      }
      for (const Index j : touched()) totals_[j] += std::exchange(recent_[j], 0);
    }
    double diagonal = excess_[level];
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
  void add_group(Index f, std::int32_t code, Index group, const Weight& weight) {
    const auto [begin, end] = cells_.cells_of(group);
    const auto level = static_cast<std::int32_t>(cells_.levels_of(f).begin + code);
    const std::int32_t* own = cells_.codes(f);
    decltype(weight(0)) mass = 0;
    for (Index cell = begin; cell < end; ++cell) mass += own[cell] == code ? weight(cell) : 0;
    const double share = mass * cells_.inverse_masses()[group];
    const double centred[] = {-share, 1 - share};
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
  const Array& excess_;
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
  const Array excess = cells_.excess();
  std::vector<std::optional<RowMaker>> makers(pool.workers(std::ssize(tasks)));
  std::atomic<Index> entries = 0;
  const auto make = [&](Index t, int worker) {
    if (entries > most_entries) return;
    auto& slot = makers[worker];
    RowMaker& maker = slot ? *slot : slot.emplace(*this, excess);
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

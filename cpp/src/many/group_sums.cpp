#include "many/group_sums.hpp"

#include <algorithm>
#include <unordered_map>

#include "moments/groups.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {
namespace {

/// A group's sums are moved to its totals after so many rows, which bounds their rounding error.
constexpr Index kRowsPerSum = 256;

/// Reads the data a block at a time, and adds each group's rows in their order.
class Reader {
 public:
  Reader(const Dataset& data, std::span<const std::int32_t> groups, GroupSums& sums,
         ThreadPool& pool)
      : data_(data),
        groups_(groups),
        sums_(sums),
        pool_(pool),
        // Long records repay a block in which each is visited once for several rows.
        height_(std::min<Index>(data.rows(), sums.width > kPadding ? 1024 : 256)),
        columns_(data.features(), height_),
        rows_(height_, sums.width),
        own_(height_),
        chosen_(height_) {}

  /// Takes each group's shift from its first observation, and adds nothing.
  void find_shifts() {
    std::vector<bool> found(sums_.groups.size());
    const auto is_new = [&](std::int32_t group) { return group >= 0 && !found[group]; };
    for (Index b = 0, left = std::ssize(found); left > 0 && b * height_ < data_.rows(); ++b) {
      const Range block = piece(b, height_, data_.rows());
      if (!find_own(block) || std::ranges::none_of(own_, is_new)) continue;
      read(block);
      for (Index k = 0; k < block.size(); ++k) {
        if (!is_new(own_[k])) continue;
        set_shift(own_[k], k);
        found[own_[k]] = true;
        --left;
      }
    }
  }

  /// Unless the sums `have_shifts`, they get them as in `find_shifts`.
  void add(Range rows, bool have_shifts) {
    have_shifts_ = have_shifts;
    for (Index first = rows.begin; first < rows.end; first += height_) {
      const Range block{first, std::min(first + height_, rows.end)};
      if (!find_own(block)) continue;
      read(block);
      segments_.clear();
      for (const Matrix* matrix : {&data_.x(), &data_.y()}) {
        matrix->locate({block.end, std::min(block.end + height_, rows.end)}, {0, matrix->cols()},
                       kAheadBytes, segments_);
      }
      ahead_ = {segments_.data(), std::ssize(segments_)};
      add_block();
    }
    for (const auto& [group, total] : totals_) {
      kernels().add_scaled(sums_.record(group), 1, total.data(), sums_.stride);
    }
  }

 private:
  /// Numbers these groups from zero, and any other -1. Returns whether a row is in one of these.
  bool find_own(Range block) {
    const auto first = static_cast<std::uint32_t>(sums_.groups.begin);
    const auto size = static_cast<std::uint32_t>(sums_.groups.size());
    own_.resize(block.size());
    std::int32_t all = -1;
    for (std::int32_t* own = own_.data();
         const std::uint32_t group : groups_.subspan(block.begin, block.size())) {
      all &= * own++ = group - first < size ? static_cast<std::int32_t>(group - first) : -1;
    }
    return all >= 0;
  }

  void read(Range block) {
    if (++blocks_read_ % 64 == 0) pool_.poll();
    columns_.read(data_, block, pool_);
    rows_.transpose(columns_.cells, 0, columns_.cells.count());
    for (Index k = 0; data_.weights() != nullptr && k < block.size(); ++k) {
      own_[k] = columns_.weights[k] == 0 ? -1 : own_[k];
    }
  }

  void set_shift(Index group, Index row) {
    std::copy_n(rows_[row] + 1, sums_.width - 1, sums_.record(group) + 1);
  }

  void add_block() {
    const Index height = std::ssize(own_);
    if (const Index count = sums_.groups.size();
        4 * count <= height && !std::ranges::is_sorted(own_)) {
      const Grouping grouping(own_, {0, height}, count);
      for (Index g = 0; g < count; ++g) add_run(g, grouping.rows(g));
      return flush();
    }
    Index* end = chosen_.data();
    for (Index k = 0; k < height; ++k) {
      *end = k;
      end += own_[k] >= 0 ? 1 : 0;
    }
    for (const Index* next = chosen_.data(); next < end;) {
      const Index* first = next++;
      while (next < end && own_[*next] == own_[*first]) ++next;
      add_run(own_[*first], {first, next});
    }
    flush();
  }

  void add_run(Index group, std::span<const Index> rows) {
    for (Index& count = sums_.counts[group]; !rows.empty();) {
      if (count == 0 && !have_shifts_) set_shift(group, rows[0]);
      const Index some = std::min<Index>(std::ssize(rows), kRowsPerSum - count % kRowsPerSum);
      GroupRun& run = runs_.emplace_back();
      run.rows = rows.data();
      run.count = some;
      run.group = group;
      rows = rows.subspan(some);
      count += some;
      if (count % kRowsPerSum != 0) continue;
      flush();
      carry(group);
    }
  }

  void flush() {
    const GroupedRows rows{rows_.out(), columns_.weights.data(), runs_.data(), std::ssize(runs_),
                           ahead_};
    const Index fetched = batch_kernels().add_rows(sums_.records(), rows);
    ahead_ = {ahead_.segments + fetched, ahead_.count - fetched};
    runs_.clear();
  }

  /// Moves a group's sums to its total, all but the rounding error of doing so.
  void carry(Index group) {
    double* total = totals_.try_emplace(group, sums_.stride).first->second.data();
    double* sums = sums_.record(group);
    for (Index k = padded(sums_.width), end = sums_.stride; k < end; ++k) {
      const Extended sum = Extended::sum(total[k], sums[k]);
      total[k] = sum.high;
      sums[k] = sum.low;
    }
  }

  const Dataset& data_;
  std::span<const std::int32_t> groups_;
  GroupSums& sums_;
  ThreadPool& pool_;
  Index height_;
  bool have_shifts_ = false;
  Index blocks_read_ = 0;
  std::unordered_map<Index, Array> totals_;
  // The block in hand.
  RowBuffer columns_;
  VectorBuffer rows_;
  std::vector<std::int32_t> own_;
  std::vector<Index> chosen_;
  std::vector<GroupRun> runs_;
  std::vector<const char*> segments_;
  Lookahead ahead_;
};

}  // namespace

Index GroupSums::record_size(Index features) {
  Index size = padded(features + 2);
  for (Index line = 1; line <= features + 2; ++line) size += padded(line);
  return size;
}

GroupSums::GroupSums(Index features, Range groups)
    : groups(groups),
      width(features + 2),
      stride(record_size(features)),
      cells(groups.size() * stride),
      counts(groups.size()) {}

GroupSums sum_groups(const Dataset& data, std::span<const std::int32_t> groups, Range wanted,
                     Index slabs, ThreadPool& pool) {
  GroupSums sums(data.features(), wanted);
  if (slabs == 1) {
    Reader(data, groups, sums, pool).add({0, data.rows()}, false);
    return sums;
  }
  Reader(data, groups, sums, pool).find_shifts();
  std::vector<GroupSums> parts(slabs, sums);
  pool.run(slabs, [&](Index s, int /*worker*/) {
    const Range rows = piece(s, ceil_div(data.rows(), slabs), data.rows());
    Reader(data, groups, parts[s], pool).add(rows, true);
  });
  const Index first = padded(sums.width);
  for (GroupSums& part : parts) {
    for (Index g = 0; g < wanted.size(); ++g) {
      kernels().add_scaled(sums.record(g) + first, 1, part.record(g) + first, sums.stride - first);
      sums.counts[g] += part.counts[g];
    }
  }
  return sums;
}

}  // namespace gramfit::detail

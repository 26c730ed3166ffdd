#include "many/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "many/batch.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// In half-lives. An older row's weight is below 1e-120 of its first, and counts as zero.
constexpr double kOldest = 400;
constexpr Index kRecentRows = 64;
constexpr double kForever = std::numeric_limits<double>::infinity();

using WholeTimes = std::span<const std::int64_t>;
using RealTimes = std::span<const double>;

/// Exact even where the difference of signed numbers would overflow.
std::uint64_t elapsed(std::int64_t earlier, std::int64_t later) {
  return static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(earlier);
}

/// `has_left(k, i)` says that place k is too old for the window that ends at place i.
template <class Condition>
void slide(Index unit_start, Range ends, const Condition& has_left, Index* starts) {
  Index start =
      first_failing({unit_start, ends.begin}, [&](Index k) { return has_left(k, ends.begin); });
  for (Index i = ends.begin; i < ends.end; ++i) {
    while (start < i && has_left(start, i)) ++start;
    *starts++ = start;
  }
}

void validate(const Windows& windows) {
  const auto require_positive = [](const char* name, std::optional<double> value) {
    require(value.value_or(1) > 0, Subject{name}, "is ", value.value_or(1),
            Remedy{"It must be above zero"});
  };
  require_positive("window", windows.length);
  require_positive("half_life", windows.half_life);
  require_positive("min_rows", windows.min_rows);
  if (!windows.length || windows.time.index() != 0) return;
  require(*windows.length == std::floor(*windows.length), Subject{"window"}, "is ", *windows.length,
          Remedy{"Give a whole number of rows, or give time too"});
  require(static_cast<double>(windows.min_rows.value_or(1)) <= *windows.length, Subject{"min_rows"},
          "is ", windows.min_rows.value_or(1), ", which a window of ", *windows.length,
          " rows never holds", Remedy{"Lower it"});
}

}  // namespace

Timeline::Timeline(const Dataset& data, const Windows& windows, ThreadPool& pool)
    : windows_(windows) {
  validate(windows);
  find_units(data.rows());
  const auto require_rows = [&](const auto& time) {
    require(std::ssize(time) == data.rows(), Subject{"time"}, "has ", time.size(),
            " values, but X has ", data.rows(), " rows", Remedy{"Give one for each row"});
  };
  if (auto* whole = std::get_if<WholeTimes>(&windows_.time)) {
    require_rows(*whole);
    order_times(*whole, whole_times_);
  } else if (auto* real = std::get_if<RealTimes>(&windows_.time)) {
    require_rows(*real);
    order_times(*real, real_times_);
  } else if (decays()) {
    for (Index k = 0; k < kRecentRows; ++k) recent_decay_.push_back(std::exp2(-age(0, k)));
  }
  if (data.weights() != nullptr) count_observations(data, pool);
}

void Timeline::find_units(Index rows) {
  const std::span<const std::int32_t> units = windows_.units;
  unit_starts_ = {0};
  if (units.empty()) return unit_starts_.push_back(rows);
  require_groups(units, rows, rows);
  std::vector<bool> seen(rows);
  for (auto at = units.begin(); at != units.end() && *at >= 0 && !seen[*at];) {
    seen[*at] = true;
    at = std::find_if(at, units.end(), [unit = *at](std::int32_t other) { return other != unit; });
    unit_starts_.push_back(at - units.begin());
  }
  if (size() == rows) return;  // each unit's rows lie together
  const Index count = Index{std::ranges::max(units)} + 1;
  grouping_.emplace(units, Range{0, rows}, count);
  unit_starts_ = {0};
  for (Index unit = 0; unit < count; ++unit) {
    const Index length = std::ssize(grouping_->rows(unit));
    if (length > 0) unit_starts_.push_back(size() + length);
  }
}

template <class T>
void Timeline::order_times(std::span<const T>& time, std::vector<T>& copy) {
  if (grouping_) {
    copy.reserve(size());
    for (const Index i : grouping_->rows()) copy.push_back(time[i]);
    time = copy;
  }
  Index fault = std::numeric_limits<Index>::max();
  for (Index place = 0, unit = 0; place < size(); ++place) {
    if (!std::isfinite(static_cast<double>(time[place]))) {
      refuse(Subject{"time"}, "is ", time[place], " at row ", row(place),
             Remedy{"Give it a finite time, or drop the row"});
    }
    if (place == unit_starts_[unit]) {
      ++unit;
    } else if (time[place] < time[place - 1]) {
      fault = std::min(fault, row(place));
    }
  }
  require(fault == std::numeric_limits<Index>::max(), Subject{"time"}, "runs backwards at row ",
          fault, Remedy{"Sort the rows by time"},
          windows_.units.empty() ? ", or give each series its own group" : "");
}

void Timeline::count_observations(const Dataset& data, ThreadPool& pool) {
  Array weights(padded(data.rows()));
  data.read_weights({0, data.rows()}, weights.data());
  if (!std::ranges::all_of(weights, [](double w) { return w >= 0 && w < kForever; })) {
    data.refuse_bad_cells(pool);
  }
  observed_.resize(size() + 1);
  for (Index place = 0; place < size(); ++place) {
    observed_[place + 1] = observed_[place] + (weights[row(place)] > 0 ? 1 : 0);
  }
}

Dataset Timeline::take(const Dataset& data, Range places, ThreadPool& pool) const {
  if (grouping_) return data.take(grouping_->rows().subspan(places.begin, places.size()), pool);
  std::vector<Index> rows(places.size());
  std::iota(rows.begin(), rows.end(), places.begin);
  return data.take(rows, pool);
}

std::span<const Index> Timeline::unit_starts(Range places) const {
  return {std::ranges::lower_bound(unit_starts_, places.begin),
          std::ranges::lower_bound(unit_starts_, places.end)};
}

void Timeline::find_starts(Range ends, double length, Index* starts) const {
  constexpr double kLongest = 0x1p64;
  auto unit = std::ranges::upper_bound(unit_starts_, ends.begin) - 1;
  for (Range own{ends.begin, ends.begin}; own.end < ends.end; ++unit, starts += own.size()) {
    own = {own.end, std::min(unit[1], ends.end)};
    const Index first = *unit;
    if (const auto* real = std::get_if<RealTimes>(&windows_.time)) {
      const auto has_left = [&](Index k, Index i) {
        return (*real)[k] <= (*real)[i] - length && (*real)[k] != (*real)[i];
      };
      slide(first, own, has_left, starts);
    } else if (const auto* whole = std::get_if<WholeTimes>(&windows_.time);
               whole != nullptr && length < kLongest) {
      const auto span = static_cast<std::uint64_t>(std::ceil(length));
      const auto has_left = [&](Index k, Index i) {
        return elapsed((*whole)[k], (*whole)[i]) >= span;
      };
      slide(first, own, has_left, starts);
    } else {
      const auto rows =
          static_cast<Index>(std::min(std::ceil(length), static_cast<double>(size())));
      const Index filling = std::clamp<Index>(first + rows - own.begin, 0, own.size());
      std::fill_n(starts, filling, first);
      std::iota(starts + filling, starts + own.size(), own.begin + filling + 1 - rows);
    }
  }
}

void Timeline::describe(Range ends, Index* observations, Index* starts) const {
  const double length = windows_.length.value_or(kForever);
  find_starts(ends, length, starts);
  if (observed_.empty()) {
    for (Index k = 0; k < ends.size(); ++k) observations[k] = ends.begin + k + 1 - starts[k];
  } else {
    for (Index k = 0; k < ends.size(); ++k) {
      observations[k] = observed_[ends.begin + k + 1] - observed_[starts[k]];
    }
  }
  const double remembered = kOldest * windows_.half_life.value_or(kForever);
  if (remembered < length) find_starts(ends, remembered, starts);
}

Index Timeline::last_observation(Index place) const {
  if (observed_.empty() || observed_[place + 1] > observed_[place]) return place;
  return std::ranges::lower_bound(observed_, observed_[place]) - observed_.begin() - 1;
}

Index Timeline::next_observation(Index place) const {
  if (observed_.empty()) return place + 1;
  return std::ranges::upper_bound(observed_, observed_[place + 1]) - observed_.begin() - 1;
}

double Timeline::age(Index then, Index now) const {
  auto difference = static_cast<double>(now - then);
  if (const auto* real = std::get_if<RealTimes>(&windows_.time)) {
    difference = (*real)[now] - (*real)[then];
  } else if (const auto* whole = std::get_if<WholeTimes>(&windows_.time)) {
    const auto [early, late] = std::minmax((*whole)[then], (*whole)[now]);
    difference = std::copysign(static_cast<double>(elapsed(early, late)), difference);
  }
  return difference / windows_.half_life.value_or(kForever);
}

void Timeline::decay(Range places, Index now, double* factors) const {
  if (recent_decay_.empty()) {
    for (Index k = places.begin; k < places.end; ++k) *factors++ = std::exp2(-age(k, now));
    return;
  }
  for (Index last = places.end - 1; last >= places.begin; last -= kRecentRows) {
    const double factor = std::exp2(-age(last, now));
    const Index count = std::min(kRecentRows, last + 1 - places.begin);
    for (Index k = 0; k < count; ++k) factors[last - places.begin - k] = factor * recent_decay_[k];
  }
}

}  // namespace gramfit::detail

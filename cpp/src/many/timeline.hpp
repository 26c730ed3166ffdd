// The rows in order of unit, where every window is a range of places.
#pragma once

#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/many_fits.hpp"
#include "moments/groups.hpp"

namespace gramfit::detail {

/// The first place of a range for which a condition fails, if it holds only for the first ones.
template <class Condition>
Index first_failing(Range places, const Condition& holds) {
  while (places.size() > 0) {
    const Index middle = std::midpoint(places.begin, places.end - 1);
    places = holds(middle) ? Range{middle + 1, places.end} : Range{places.begin, middle};
  }
  return places.begin;
}

/// A row's "place" is its position once the rows are sorted by unit. The start of a window never
/// decreases from one place to the next, even between units.
class Timeline {
 public:
  /// Throws `InvalidInput` for bad windows, times or weights.
  Timeline(const Dataset& data, const Windows& windows, ThreadPool& pool);

  [[nodiscard]] Index size() const { return unit_starts_.back(); }
  /// Whether each row's place is its own number.
  [[nodiscard]] bool is_in_order() const { return !grouping_; }
  [[nodiscard]] Index row(Index place) const {
    return grouping_ ? grouping_->rows()[place] : place;
  }
  /// A copy of the rows at some places.
  [[nodiscard]] Dataset take(const Dataset& data, Range places, ThreadPool& pool) const;

  /// Those within these places. The end of the last unit counts as one.
  [[nodiscard]] std::span<const Index> unit_starts(Range places) const;
  /// Writes each window's number of observations, and where the rows that have any weight start.
  void describe(Range ends, Index* observations, Index* starts) const;
  /// The last observation at or before a place, or -1.
  [[nodiscard]] Index last_observation(Index place) const;
  /// The first after a place, or `size()`.
  [[nodiscard]] Index next_observation(Index place) const;

  [[nodiscard]] bool decays() const { return windows_.half_life.has_value(); }
  /// In half-lives: how much later the place `now` is than `then`.
  [[nodiscard]] double age(Index then, Index now) const;
  /// Writes 2^-age for each of some places, none of which may be older than a window's start.
  void decay(Range places, Index now, double* factors) const;

 private:
  void find_units(Index rows);
  template <class T>
  void order_times(std::span<const T>& time, std::vector<T>& copy);
  void count_observations(const Dataset& data, ThreadPool& pool);
  /// Where windows of this length start.
  void find_starts(Range ends, double length, Index* starts) const;

  Windows windows_;
  std::optional<Grouping> grouping_;
  std::vector<Index> unit_starts_;
  std::vector<std::int64_t> whole_times_;
  std::vector<double> real_times_;
  /// How many observations come before each place. Empty if every row is one.
  std::vector<Index> observed_;
  /// Without times: 2^-age for each small number of rows.
  std::vector<double> recent_decay_;
};

}  // namespace gramfit::detail

#include "inference/dependence.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "inference/rows.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

using Marks = std::span<const std::uint8_t>;

constexpr Index kMostWays = 3;

std::vector<std::uint8_t> rows_of_weight_zero(const Dataset& data) {
  if (data.weights() == nullptr) return {};
  std::vector<std::uint8_t> marks(data.rows(), 1);
  each_observation(data, [&](Index i) { marks[i] = 0; });
  return marks;
}

void validate(const ErrorModel& errors) {
  using enum Covariance;
  const bool serial = errors.covariance == hac || errors.covariance == dk;
  const Index ways = std::ssize(errors.groups);
  require(serial || (!errors.time && !errors.lags), Subject{errors.time ? "time" : "lags"},
          "is for the covariances HAC and DK", Remedy{"Choose one of those, or leave it out"});
  if (errors.covariance == cluster) {
    require(ways >= 1 && ways <= kMostWays, Subject{"groups"}, "has ", ways, " columns",
            Remedy{"Clustering takes from 1 to "}, kMostWays);
  } else if (serial) {
    require(ways <= 1, Subject{"groups"}, "has ", ways, " columns",
            Remedy{"Give one, which holds the panel's units"});
  } else {
    require(ways == 0, Subject{"groups"}, "is for the cluster covariance, HAC and DK",
            Remedy{"Choose one of those, or leave it out"});
  }
}

/// Numbers the ids that observations have. Any other row gets -1.
Clusters numbered(const DenseView& ids, const char* name, GroupOrder order, Index rows,
                  Marks left_out, ThreadPool& pool) {
  require(ids.rows == rows, Subject{name}, "has ", ids.rows, " values, but X has ", rows, " rows",
          Remedy{"Give one for each row"});
  Numbering found = Numbering::of(ids, order, pool);
  if (std::reduce(found.codes.begin(), found.codes.end(), 0, std::bit_or{}) < 0) {
    for (Index i = 0; i < rows; ++i) {
      require(found.codes[i] >= 0 || (!left_out.empty() && left_out[i] != 0), Subject{name},
              "is missing at row ", i, Remedy{"Give it one, or drop the row"});
    }
  }
  if (!left_out.empty()) {
    DenseView observed = column(found.codes);
    observed.gaps.marks = left_out.data();
    found = Numbering::of(observed, order, pool);
  }
  return {std::move(found.codes), found.count()};
}

/// A counting sort gathers each of the outer clusters' rows, among which a small table finds those
/// that share an inner one. With up to a pair for each row, that is far quicker than hashing.
Clusters shared_by(const Clusters& first, const Clusters& second, ThreadPool& pool) {
  const Clusters& outer = first.count <= second.count ? first : second;
  const Clusters& inner = first.count <= second.count ? second : first;
  const Index n = std::ssize(outer.codes);
  std::vector<Index> starts(outer.count + 2);  // rows in no cluster come first
  for (const std::int32_t code : outer.codes) ++starts[code + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Codes gathered(n);
  std::vector<Index> next = starts;
  for (Index i = 0; i < n; ++i) gathered[next[outer.codes[i] + 1]++] = inner.codes[i];
  pool.poll();

  struct Sighting {
    std::int32_t outer = -1;
    std::int32_t code = -1;
  };
  std::vector<Sighting> seen(inner.count + 1);
  std::int32_t count = 0;
  std::fill_n(gathered.begin(), starts[1], -1);
  for (std::int32_t g = 0; g < outer.count; ++g) {
    const auto own = std::span(gathered).subspan(starts[g + 1], starts[g + 2] - starts[g + 1]);
    for (const std::int32_t code : own) {
      Sighting& last = seen[code + 1];
      if (last.outer != g) {
        last = {g, -1};
      } else if (last.code < 0 && code >= 0) {
        last.code = count++;
      }
    }
    for (std::int32_t& code : own) code = seen[code + 1].code;
  }
  pool.poll();
  if (count == 0) return {std::move(gathered), 0};
  Clusters result{Codes(n), count};
  for (Index i = 0; i < n; ++i) result.codes[i] = gathered[starts[outer.codes[i] + 1]++];
  return result;
}

void add_overlaps(Dependence& dependence, ThreadPool& pool) {
  const auto add = [&](const Clusters& first, const Clusters& second, bool subtracted) {
    Clusters shared = shared_by(first, second, pool);
    const Index together = std::ssize(shared.codes) - std::ranges::count(shared.codes, -1);
    dependence.overlaps.push_back(
        {std::move(shared), together < dependence.observations, subtracted});
  };
  const std::vector<Clusters>& ways = dependence.clusters;
  for (Index a = 1; a < std::ssize(ways); ++a) {
    for (Index b = 0; b < a; ++b) add(ways[a], ways[b], true);
  }
  if (std::ssize(ways) == kMostWays) add(dependence.overlaps.front().shared, ways.back(), false);
}

/// Each observation's rank among those of its unit.
Clusters row_order(const Clusters& units) {
  Clusters result{Codes(units.codes.size(), -1), 0};
  std::vector<std::int32_t> counts(units.count);
  for (std::size_t i = 0; i < units.codes.size(); ++i) {
    if (units.codes[i] >= 0) result.codes[i] = counts[units.codes[i]]++;
  }
  result.count = counts.empty() ? 0 : std::ranges::max(counts);
  return result;
}

Index lags_for(const ErrorModel& errors, Index periods) {
  require(periods >= 2, "every row is in one period", Remedy{"HAC and DK need at least two"});
  if (errors.lags) {
    require(*errors.lags >= 0 && *errors.lags < periods, Subject{"lags"}, "is ", *errors.lags,
            Remedy{"With "}, periods, " periods, it must be from 0 to ", periods - 1);
    return *errors.lags;
  }
  const auto t = static_cast<double>(periods);
  const bool panel = errors.covariance == Covariance::dk || !errors.groups.empty();
  // The margin keeps a whole number from being rounded down.
  return static_cast<Index>(1e-12 + (panel ? std::pow(t, 0.25) : 4 * std::pow(t / 100, 2.0 / 9)));
}

/// The rows' positions, if each unit's are adjacent and in strict order of time. Otherwise none.
std::vector<Index> positions_in_order(const Clusters& units, const Clusters& periods, Index pitch) {
  std::vector<Index> positions;
  positions.reserve(units.codes.size());
  Index runs = 0;
  Index last = 0;
  for (std::int32_t unit = -1; const std::int32_t period : periods.codes) {
    if (period >= 0) {
      if (unit != units.codes[positions.size()]) ++runs;
      unit = units.codes[positions.size()];
      if (runs > units.count || runs * pitch + period <= last) return {};
      last = runs * pitch + period;
    }
    positions.push_back(last);
  }
  return positions;
}

void order_in_time(Dependence& dependence, const ErrorModel& errors, Index rows, Marks left_out,
                   ThreadPool& pool) {
  Clusters units{Codes(errors.groups.empty() ? rows : 0), 1};
  if (errors.groups.empty()) {
    for (Index i = 0; i < std::ssize(left_out); ++i) units.codes[i] = left_out[i] != 0 ? -1 : 0;
  } else {
    units = numbered(errors.groups[0], "groups", GroupOrder::any, rows, left_out, pool);
  }
  require(errors.time || rows <= std::numeric_limits<std::int32_t>::max(),
          "there are too many rows for each to be a period", Remedy{"Give a coarser time"});
  Clusters periods = errors.time
                         ? numbered(*errors.time, "time", GroupOrder::sorted, rows, left_out, pool)
                         : row_order(units);
  dependence.periods = periods.count;
  dependence.lags = lags_for(errors, periods.count);
  std::vector<Index>& positions = dependence.positions;
  if (errors.covariance == Covariance::dk) {
    positions.resize(periods.count);
    std::iota(positions.begin(), positions.end(), Index{0});
    dependence.clusters.push_back(std::move(periods));
    return;
  }
  const Index pitch = periods.count + dependence.lags;
  positions = positions_in_order(units, periods, pitch);
  if (!positions.empty()) return;
  Numbering cells =
      Numbering::of_pairs(units.codes, periods.codes, periods.count, GroupOrder::sorted, pool);
  positions = std::move(cells.first_rows);
  for (Index& row : positions) row = units.codes[row] * pitch + periods.codes[row];
  dependence.clusters.push_back({std::move(cells.codes), std::ssize(positions)});
}

}  // namespace

Dependence::Dependence(const ErrorModel& errors, Index rows, Marks left_out, ThreadPool& pool)
    : covariance(errors.covariance),
      observations(left_out.empty() ? rows : std::ranges::count(left_out, 0)) {
  validate(errors);
  if (observations == rows) left_out = {};
  if (covariance == Covariance::hac || covariance == Covariance::dk) {
    order_in_time(*this, errors, rows, left_out, pool);
    return;
  }
  clusters.resize(errors.groups.size());
  const Index ways = std::ssize(clusters);
  pool.split(ways, rows < 100'000 ? ways : 1, [&](Range own) {
    for (Index w = own.begin; w < own.end; ++w) {
      clusters[w] = numbered(errors.groups[w], "groups", GroupOrder::any, rows, left_out, pool);
      require(clusters[w].count >= 2, "every row is in one group",
              Remedy{"Clustering needs at least two"});
    }
  });
  add_overlaps(*this, pool);
}

Dependence::Dependence(const ErrorModel& errors, const Dataset& data, ThreadPool& pool)
    : Dependence(errors, data.rows(), rows_of_weight_zero(data), pool) {}

Index Dependence::units() const {
  if (is_serial() || clusters.empty()) return periods;
  return std::ranges::min_element(clusters, {}, &Clusters::count)->count;
}

double Dependence::correction(Index df_resid, Index nested) const {
  const auto n = static_cast<double>(observations);
  if (units() == 0) return covariance == Covariance::hc1 ? n / static_cast<double>(df_resid) : 1;
  return (1 + 1 / static_cast<double>(units() - 1)) * (n - 1) /
         static_cast<double>(df_resid + (is_serial() ? 0 : nested));
}

}  // namespace gramfit::detail

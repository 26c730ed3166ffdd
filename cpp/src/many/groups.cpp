// A fit for each group: by the batch kernels where they can vouch for it, and else the ordinary
// one.
#include "moments/groups.hpp"

#include <algorithm>
#include <array>

#include "fit/solve.hpp"
#include "many/basis.hpp"
#include "many/group_sums.hpp"
#include "many/ordinary.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

/// With more columns, the ordinary fit's blocked products are quicker.
constexpr Index kMostFeatures = 126;
/// In doubles: the records of one pass over the data.
constexpr Index kMostRecords = 1 << 22;
/// A slab of rows holds at least so many of each group, on average.
constexpr Index kRowsPerSlab = 256;
/// A fit of fewer cells than this does not repay the use of several threads.
constexpr Index kCellsForThreads = 1 << 18;
/// With more rows or columns, a group's ordinary fit costs no more than one in another basis.
constexpr Index kMostRebasedRows = 512;
constexpr Index kMostRebasedFeatures = 16;

/// The results, as they are filled in. Every group starts as doubtful.
class GroupResults {
 public:
  GroupResults(const Request& request, Index count) : request_(request) {
    request.allocate(fits_, count);
    verdicts_.assign(count, Verdict::doubtful);
  }

  void fit_in_batches(const Dataset& data, std::span<const std::int32_t> groups,
                      const BatchModel& model, ThreadPool& pool) {
    const Index count = fits_.size();
    const Index size = GroupSums::record_size(model.features);
    // Threads share the rows where groups are few, and otherwise the groups.
    const Index tasks = data.rows() * size / (4 * kCellsForThreads);
    Index slabs = std::min<Index>({tasks / 4, data.rows() / count / kRowsPerSlab, 64});
    slabs = slabs < 4 ? 1 : slabs;
    const int workers = pool.workers(std::min(tasks, count));
    const Index passes =
        slabs > 1 ? 1 : ceil_div(ceil_div(count * size, kMostRecords), workers) * workers;
    pool.split(count, ceil_div(count, passes), [&](Range some) {
      GroupSums sums = sum_groups(data, groups, some, slabs, pool);
      std::ranges::copy(sums.counts, &fits_.rows[some.begin]);
      Array workspace(batch_kernels().workspace(model.features));
      batch_kernels().solve_groups(sums.records(), some.size(), model, place(some.begin),
                                   workspace.data());
    });
  }

  /// Fits each small doubtful group again, as a single window, for which a basis can be found.
  void fit_in_bases(const Dataset& data, const Grouping& grouping, const BatchModel& model,
                    ThreadPool& pool) {
    const Index p = model.features;
    std::vector<Index> chosen;
    Index height = 0;
    for (Index g = 0; g < fits_.size(); ++g) {
      const Index size = std::ssize(grouping.rows(g));
      if (verdicts_[g] != Verdict::doubtful || size > kMostRebasedRows) continue;
      chosen.push_back(g);
      height = std::max(height, size);
    }
    if (chosen.empty()) return;
    pool.split(std::ssize(chosen), 4 + std::ssize(chosen) / 32, [&](Range some) {
      Basis basis(data.x());
      RowBuffer rows(p, height);
      VectorBuffer suffixes(Symmetric::start(p + 2), kPadding);
      Array workspace(batch_kernels().workspace(p));
      Array shift(p + 1);
      const std::array<Index, kPadding> starts{};
      double forecast = 0;
      for (Index k = some.begin; k < some.end; ++k) {
        pool.poll();
        const Dataset own = data.take(grouping.rows(chosen[k]), pool);
        rows.read(own, {0, own.rows()}, pool);
        Index first = 0;
        while (rows.weights[first] == 0) ++first;
        for (Index j = 0; j <= p; ++j) shift[j] = rows.cells[j + 1][first];
        const auto stretch = [&](Index length) {
          return Stretch{rows.cells[1], rows.cells.stride(), rows.weights.data(), length};
        };
        const WindowRun run{.count = 1,
                            .starts = starts.data(),
                            .head = stretch(0),
                            .tail = stretch(own.rows()),
                            .shift = shift.data(),
                            .forecast = &forecast,
                            .suffixes = suffixes.out(),
                            .proposal = basis.proposal()};
        batch_kernels().solve_windows(run, model, place(chosen[k]), workspace.data());
        basis.refit(run, nullptr, model, place(chosen[k]), workspace.data());
      }
    });
  }

  /// A partial fit is made again too, since only the ordinary one says which rows it can predict.
  [[nodiscard]] bool is_pending(Index group) const { return verdicts_[group] != Verdict::complete; }

  /// Makes the ordinary fits. `cells(group)` is the size of one. `prepare(group, record)` calls
  /// `record(rows, solve)`, with its number of observations and a function that fits it.
  template <class Cells, class Prepare>
  GroupFits finish(const Cells& cells, const Prepare& prepare, ThreadPool& pool) {
    std::vector<Index> pending;
    for (Index g = 0; g < fits_.size(); ++g) {
      if (is_pending(g)) pending.push_back(g);
    }
    std::vector<Outcome> outcomes(pending.size());
    const auto fit_one = [&](Index k) {
      prepare(pending[k], [&](Index rows, const std::function<Fit()>& solve) {
        const BatchResults results = place(pending[k]);
        *results.rows = rows;
        if (rows < request_.min_rows) return request_.blank(results, 0);
        outcomes[k] = record_fit(request_, solve, results, 0, pool);
        if (!outcomes[k].has_large_integers && !is_pending(pending[k])) outcomes[k].equation = {};
      });
    };
    // Small fits share the threads, and each large one has them all.
    const Index count = std::ssize(pending);
    const auto is_large = [&](Index k) { return cells(pending[k]) >= kCellsForThreads; };
    pool.split(count, 1 + count / 1024, [&](Range some) {
      for (Index k = some.begin; k < some.end; ++k) {
        if (!is_large(k)) fit_one(k);
        pool.poll();
      }
    });
    for (Index k = 0; k < count; ++k) {
      if (is_large(k)) fit_one(k);
      const std::vector<double>& equation = outcomes[k].equation;
      if (!equation.empty()) fits_.special.push_back(pending[k]);
      fits_.equations.insert(fits_.equations.end(), equation.begin(), equation.end());
      fits_.unconverged += outcomes[k].converged ? 0 : 1;
    }
    for (Index g = 0; g < fits_.size(); ++g) {
      fits_.undetermined += is_pending(g) || fits_.rows[g] < request_.min_rows ? 1 : 0;
    }
    return std::move(fits_);
  }

 private:
  BatchResults place(Index first) { return request_.place(fits_, first, &verdicts_[first]); }

  const Request& request_;
  GroupFits fits_;
  std::vector<Verdict> verdicts_;
};

Index observations(const Dataset& data, ThreadPool& pool) {
  if (data.weights() == nullptr) return data.rows();
  Array weights(padded(data.rows()));
  data.read_weights({0, data.rows()}, weights.data());
  if (!std::ranges::all_of(weights, [](double w) { return w >= 0; })) data.refuse_bad_cells(pool);
  return std::ranges::count_if(weights, [](double w) { return w > 0; });
}

}  // namespace
}  // namespace detail

using namespace detail;

GroupFits fit_groups(const Data& data, std::span<const std::int32_t> groups, Index count,
                     const Options& options, bool standard_errors, const Execution& execution) {
  ThreadPool pool(execution);
  const Dataset dataset(data);
  const Index p = dataset.features();
  const Request request(options, standard_errors, p, dataset.targets());
  require_groups(groups, dataset.rows(), count);
  GroupResults results(request, count);
  if (count == 0) return {};
  const auto model = p <= kMostFeatures ? request.batch_model(dataset) : std::nullopt;
  if (model) results.fit_in_batches(dataset, groups, *model, pool);

  std::optional<Grouping> grouping;
  for (Index g = 0; g < count && !grouping; ++g) {
    if (!results.is_pending(g)) continue;
    std::vector<std::int32_t> pending(groups.begin(), groups.end());
    for (std::int32_t& group : pending)
      group = group >= 0 && results.is_pending(group) ? group : -1;
    grouping.emplace(pending, Range{0, dataset.rows()}, count);
  }
  if (grouping && model && Basis::serves(*model) && p <= kMostRebasedFeatures) {
    results.fit_in_bases(dataset, *grouping, *model, pool);
  }
  const auto cells = [&](Index g) { return std::ssize(grouping->rows(g)) * p; };
  const auto prepare = [&](Index g, const auto& record) {
    if (grouping->rows(g).empty()) return record(0, nullptr);
    const Dataset own = dataset.take(grouping->rows(g), pool);
    const Index rows = observations(own, pool);
    if (rows < request.min_rows) own.refuse_bad_cells(pool);
    record(rows, [&] { return solve(own, request.options, pool); });
  };
  GroupFits fits;
  locating_bad_cells(dataset, pool, [&] { fits = results.finish(cells, prepare, pool); });
  return fits;
}

GroupFits fit_groups(std::span<const Moments> groups, const Options& options, bool standard_errors,
                     const Execution& execution) {
  if (groups.empty()) return {};
  ThreadPool pool(execution);
  const Index p = groups.front().features();
  const Request request(options, standard_errors, p, groups.front().targets());
  for (const Moments& each : groups) {
    require(each.features() == p && each.targets() == 1, Subject{"groups"},
            "must all have the same columns");
  }
  const auto prepare = [&](Index g, const auto& record) {
    record(groups[g].rows(), [&] { return solve(groups[g].sums(), request.options, pool); });
  };
  return GroupResults(request, std::ssize(groups))
      .finish([p](Index /*group*/) { return p * p; }, prepare, pool);
}

}  // namespace gramfit

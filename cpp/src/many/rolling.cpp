// A fit for each window. Consecutive windows that have an observation in common make a run, in
// which each is a suffix of the head, then whole blocks, then a prefix of the tail. Their moments
// are only ever added, so a row that has left a window leaves no trace.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "fit/solve.hpp"
#include "many/basis.hpp"
#include "many/block_tree.hpp"
#include "many/ordinary.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace detail {
namespace {

/// In half-lives: the longest run, after which its first row would be a poor shift.
constexpr double kLongestRun = 16;
/// In doubles: the suffixes of a block should stay in cache.
constexpr Index kCachedSums = 1 << 17;
constexpr Index kSumsPerTask = 1 << 19;

/// With many columns the blocks stay tall, or their moments would take more room than their rows.
Index block_height(Index features) {
  const Index cached = std::min<Index>(kCachedSums / Symmetric::start(features + 2), 1024);
  return static_cast<Index>(
      std::bit_floor<std::uint64_t>(std::max(cached, std::min<Index>(4 * features, 256))));
}

struct Run {
  /// The places at which the windows end.
  Range ends;
  /// An observation that is in them all.
  Index pivot;
  Range head;
  Range tail;

  [[nodiscard]] Range core() const { return {head.end, tail.begin}; }
};

/// What all threads share.
struct Job {
  Job(const Dataset& data, const Windows& windows, const Request& request, RollingFits& fits,
      ThreadPool& pool)
      : data(data),
        request(request),
        fits(fits),
        pool(pool),
        timeline(data, windows, pool),
        model(request.batch_model(data)),
        sums(Symmetric::start(data.features() + 2)),
        height(block_height(data.features())),
        quick_tree(data, timeline, height, Precision::standard, pool),
        exact_tree(data, timeline, height, Precision::extended, pool) {}

  const Dataset& data;
  const Request& request;
  RollingFits& fits;
  ThreadPool& pool;
  const Timeline timeline;
  const std::optional<BatchModel> model;
  /// How many a window has.
  const Index sums;
  /// Of a block.
  const Index height;
  BlockTree quick_tree;
  BlockTree exact_tree;
  std::atomic<Index> undetermined = 0;
  std::atomic<Index> unconverged = 0;
};

/// The rows at some places, as the kernel reads them.
class Cache {
 public:
  Cache(const Job& job, Index capacity)
      : job_(job),
        rows_(job.data.features(), std::min(capacity, job.timeline.size())),
        decayed_(job.timeline.decays() ? rows_.cells.stride() : 0) {}

  [[nodiscard]] bool holds(Range places) const {
    return held_.begin <= places.begin && places.end <= held_.end;
  }

  void read(Range places) {
    held_ = places;
    if (job_.timeline.is_in_order()) return rows_.read(job_.data, places, job_.pool);
    rows_.read(job_.timeline.take(job_.data, places, job_.pool), {0, places.size()}, job_.pool);
  }

  /// With weights as of the place `now`.
  Stretch stretch(Range places, Index now) {
    const Index first = places.begin - held_.begin;
    const double* weights = &rows_.weights[first];
    if (!decayed_.empty()) {
      double* factors = &decayed_[first];
      job_.timeline.decay(places, now, factors);
      for (Index k = 0; k < places.size(); ++k) factors[k] *= weights[k];
      weights = factors;
    }
    return {rows_.cells[1] + first, rows_.cells.stride(), weights, places.size()};
  }

  void copy_row(Index place, std::span<double> out) const {
    for (Index j = 0; j < std::ssize(out); ++j) out[j] = rows_.cells[j + 1][place - held_.begin];
  }

 private:
  const Job& job_;
  RowBuffer rows_;
  Array decayed_;
  Range held_{0, 0};
};

/// One thread's working memory. It fits the windows that end in one block at a time.
class Worker {
 public:
  explicit Worker(Job& job)
      : job_(job),
        timeline_(job.timeline),
        p_(job.data.features()),
        height_(std::min(job.height, timeline_.size())),
        near_(job, 3 * height_ + 1),
        far_(job, 3 * height_),
        starts_(height_ + kPadding),
        verdicts_(height_),
        shift_(p_ + 1),
        core_(job.sums),
        inflation_(timeline_.decays() ? height_ + kPadding : 0),
        suffixes_(job.sums, height_ + 2 * kPadding),
        workspace_(batch_kernels().workspace(p_)) {
    if (job.model && Basis::serves(*job.model)) basis_.emplace(job.data.x());
    if (timeline_.is_in_order()) return;
    job.request.allocate(sorted_, height_);
    sorted_.forecast.resize(height_);
  }

  void fit_block(Range block) {
    block_ = block;
    const bool in_order = timeline_.is_in_order();
    forecast_ = in_order ? &job_.fits.forecast[block.begin + 1] : sorted_.forecast.data();
    timeline_.describe(block, results(block.begin).rows, starts_.data());
    const bool is_near = starts_[0] >= block.begin - 2 * height_;
    near_.read({is_near ? starts_[0] : block.begin, std::min(block.end + 1, timeline_.size())});
    for (Index i = block.begin; i < block.end;) {
      const Index pivot = timeline_.last_observation(i);
      if (pivot < start(i)) {
        for (const Index end = std::min(timeline_.next_observation(i), block.end); i < end; ++i) {
          job_.request.blank(results(i), 0);
          forecast_[i - block.begin] = kUnknown;
        }
        continue;
      }
      const Run run = plan(i, pivot);
      if (job_.model) fit_in_batches(run, *job_.model);
      fit_doubtful(run);
      i = run.ends.end;
    }
    for (const Index first : timeline_.unit_starts({block.begin + 1, block.end + 1})) {
      forecast_[first - 1 - block.begin] = kUnknown;
    }
    job_.undetermined +=
        std::count(verdicts_.begin(), verdicts_.begin() + block.size(), Verdict::partial);
    if (!in_order) scatter();
  }

 private:
  [[nodiscard]] Index start(Index end) const { return starts_[end - block_.begin]; }

  /// For the windows from the one that ends at this place.
  BatchResults results(Index end) {
    const Index k = end - block_.begin;
    return timeline_.is_in_order() ? job_.request.place(job_.fits, end, &verdicts_[k])
                                   : job_.request.place(sorted_, k, &verdicts_[k]);
  }

  /// The longest run that starts with the window that ends at `first`.
  [[nodiscard]] Run plan(Index first, Index pivot) const {
    const Index last_start = std::min(pivot, start(first) + height_);
    const Index end = first_failing({first + 1, block_.end}, [&](Index i) {
      return start(i) <= last_start &&
             (!timeline_.decays() || timeline_.age(first, i) <= kLongestRun);
    });
    const Index core = ceil_div(start(end - 1), job_.height) * job_.height;
    if (core >= block_.begin) return {{first, end}, pivot, {start(first), first}, {first, end}};
    return {{first, end}, pivot, {start(first), core}, {block_.begin, end}};
  }

  void fit_in_batches(const Run& run, const BatchModel& model) {
    const Index now = run.ends.begin;
    if (near_.holds({run.pivot, run.pivot + 1})) {
      near_.copy_row(run.pivot, shift_);
    } else {
      far_.read({run.pivot, run.pivot + 1});
      far_.copy_row(run.pivot, shift_);
    }
    Cache& head = near_.holds(run.head) ? near_ : far_;
    if (!head.holds(run.head)) head.read(run.head);
    const bool has_core = run.core().size() > 0;
    if (has_core) write_sums(job_.quick_tree.of_blocks(run.core(), now), shift_, core_);
    const bool inflates = timeline_.decays() && model.ridge != nullptr;
    if (inflates) timeline_.decay(run.ends, now, inflation_.data());
    const WindowRun windows{.count = run.ends.size(),
                            .starts = &starts_[now - block_.begin],
                            .head = head.stretch(run.head, now),
                            .core = has_core ? core_.data() : nullptr,
                            .tail = near_.stretch(run.tail, now),
                            .shift = shift_.data(),
                            .inflation = inflates ? inflation_.data() : nullptr,
                            .forecast = forecast_ + (now - block_.begin),
                            .suffixes = suffixes_.out(),
                            .basis = nullptr,
                            .proposal = basis_ ? basis_->proposal() : nullptr};
    batch_kernels().solve_windows(windows, model, results(now), workspace_.data());
    if (!basis_ || !has_doubtful(run)) return;
    std::optional<MomentsData> core;
    if (has_core) core = job_.exact_tree.of_blocks(run.core(), now);
    basis_->refit(windows, core ? &*core : nullptr, model, results(now), workspace_.data());
  }

  [[nodiscard]] bool has_doubtful(const Run& run) const {
    return std::memchr(&verdicts_[run.ends.begin - block_.begin],
                       static_cast<int>(Verdict::doubtful), run.ends.size()) != nullptr;
  }

  /// The same run in double-double, for the ordinary fit.
  void fit_doubtful(const Run& run) {
    const Index now = run.ends.begin;
    const BatchResults out = results(now);
    const Index count = run.ends.size();
    if (job_.model && !has_doubtful(run)) return;
    std::vector<Index> doubtful;
    for (Index k = 0; k < count; ++k) {
      if (job_.model && out.verdict[k] != Verdict::doubtful) continue;
      job_.request.blank(out, k);
      forecast_[now + k - block_.begin] = kUnknown;
      if (out.rows[k] >= job_.request.min_rows) doubtful.push_back(now + k);
    }
    if (doubtful.empty()) return;

    BlockTree& tree = job_.exact_tree;
    std::vector<MomentsData> suffixes{tree.of_blocks(run.core(), now)};
    for (Index k = std::ssize(doubtful), end = run.head.end; k-- > 0; end = start(doubtful[k])) {
      suffixes.push_back(suffixes.back());
      tree.add_rows(suffixes.back(), {start(doubtful[k]), end}, now);
    }
    MomentsData prefix(p_, 1);
    ExtendedVector next_row(p_);
    for (Index begin = run.tail.begin; const Index i : doubtful) {
      job_.pool.poll();
      tree.add_rows(prefix, {std::exchange(begin, i + 1), i + 1}, now);
      const auto window = std::make_shared<MomentsData>(std::move(suffixes.back()));
      suffixes.pop_back();
      window->merge(prefix);
      reweight(*window, std::exp2(-timeline_.age(now, i)));
      window->rows = out.rows[i - now];
      const auto fit = [&] { return solve(window, job_.request.options, job_.pool); };
      const Outcome outcome = record_fit(job_.request, fit, out, i - now, job_.pool);
      if (!outcome.converged) ++job_.unconverged;
      if (outcome.equation.empty() || i + 1 == timeline_.size()) continue;
      read_row(job_.data.x(), timeline_.row(i + 1), next_row);
      forecast_[i - block_.begin] = Equation(outcome.equation)(next_row);
    }
  }

  /// Copies the block's results from their places to their rows.
  void scatter() {
    RollingFits& fits = job_.fits;
    const auto copy = [&](const auto& from, auto& to, Index shift) {
      const Index count = std::min(block_.size(), timeline_.size() - block_.begin - shift);
      for (Index j = 0; j < std::ssize(from) / height_; ++j) {
        for (Index k = 0; k < count; ++k) {
          to[j * fits.size() + timeline_.row(block_.begin + k + shift)] = from[j * height_ + k];
        }
      }
    };
    copy(sorted_.coef, fits.coef, 0);
    copy(sorted_.intercept, fits.intercept, 0);
    copy(sorted_.r2, fits.r2, 0);
    copy(sorted_.rows, fits.rows, 0);
    copy(sorted_.standard_error, fits.standard_error, 0);
    copy(sorted_.forecast, fits.forecast, 1);
  }

  Job& job_;
  const Timeline& timeline_;
  Index p_;
  Index height_;
  /// The block with the rows just before it and the one after, and a head that lies further back.
  Cache near_;
  Cache far_;
  Range block_{0, 0};
  std::vector<Index> starts_;
  std::vector<Verdict> verdicts_;
  /// Where the block's windows put their predictions of the following rows.
  double* forecast_ = nullptr;
  /// The block's results, unless they can go straight to their rows.
  RollingFits sorted_;
  Array shift_;
  Array core_;
  Array inflation_;
  VectorBuffer suffixes_;
  Array workspace_;
  std::optional<Basis> basis_;
};

Index default_min_rows(const Windows& windows, Index terms) {
  if (!windows.length || std::isinf(*windows.length) || windows.time.index() != 0) return terms + 1;
  return *windows.length > 0 ? static_cast<Index>(std::min(*windows.length, 0x1p62)) : 1;
}

}  // namespace
}  // namespace detail

RollingFits fit_rolling(const Data& data, const Windows& windows, const Options& options,
                        bool standard_errors, const Execution& execution) {
  using namespace detail;
  ThreadPool pool(execution);
  const Dataset dataset(data);
  const Index n = dataset.rows();
  const Index p = dataset.features();
  require(!is_bounded(options.penalty), Subject{options.penalty.positive ? "positive" : "bounds"},
          "does not apply to windows", Remedy{"Leave it out"});
  require(is_smooth(options.penalty), Subject{"model"}, "has a lasso penalty",
          Remedy{"Windows take least squares or ridge"});
  const Index terms = p + (options.fit_intercept ? 1 : 0);
  const Index min_rows = windows.min_rows.value_or(default_min_rows(windows, terms));
  const Request request(options, standard_errors, p, dataset.targets(), min_rows);
  RollingFits fits;
  request.allocate(fits, n, 1);
  Job job(dataset, windows, request, fits, pool);
  const Timeline& timeline = job.timeline;

  const Index blocks = ceil_div(timeline.size(), job.height);
  const Index per_task = std::clamp<Index>(kSumsPerTask / (job.sums * job.height), 1, 32);
  const Index tasks = ceil_div(blocks, per_task);
  std::vector<std::optional<Worker>> workers(pool.workers(tasks));
  // Each worker's suffixes, in both precisions, and two trees in double-double.
  require_memory(
      static_cast<double>(job.sums) *
          static_cast<double>(std::ssize(workers) * 4 * std::min(job.height, n) + 8 * blocks),
      text("The windows' cross-products of ", p, " columns"), "Use fewer columns");

  fits.forecast.resize(n + 1);  // with room for what the last window writes
  if (timeline.size() < n) {
    for (Index i = 0; i < n; ++i) {
      Verdict verdict{};
      if (windows.units[i] >= 0) continue;
      request.blank(request.place(fits, i, &verdict), 0);
      fits.rows[i] = 0;
      fits.forecast[i] = kUnknown;
    }
  }
  if (blocks > 0) fits.forecast[timeline.row(0)] = kUnknown;
  locating_bad_cells(dataset, pool, [&] {
    pool.run(tasks, [&](Index task, int thread) {
      std::optional<Worker>& worker = workers[thread];
      if (!worker) worker.emplace(job);
      const Range own = piece(task, per_task, blocks);
      for (Index b = own.begin; b < own.end; ++b) {
        worker->fit_block(piece(b, job.height, timeline.size()));
      }
    });
  });
  fits.forecast.pop_back();
  fits.undetermined = job.undetermined;
  if (min_rows < request.min_rows) {
    fits.undetermined += std::ranges::count_if(
        fits.rows, [&](Index rows) { return min_rows <= rows && rows < request.min_rows; });
  }
  fits.unconverged = job.unconverged;
  return fits;
}

}  // namespace gramfit

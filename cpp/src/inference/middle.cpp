#include "inference/middle.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "fit/precision.hpp"
#include "inference/group_totals.hpp"
#include "inference/rows.hpp"
#include "linalg/factor.hpp"
#include "linalg/gram.hpp"

namespace gramfit::detail {
namespace {

/// Each row's score: its coordinates times its weight and residual, with HC2's or HC3's correction.
class Scores {
 public:
  Scores(const RegressionRows& rows, const Dependence& dependence)
      : rows_(rows), dependence_(dependence), totals_(rows.dimension), greatest_(rows.dimension) {}

  /// Writes the leverages too, if `out` has a vector more. Each row must be `noted` just once.
  void write(Range rows, const MutableVectors& out, bool noted) {
    for (Index first = rows.begin; first < rows.end; first += kBlockRows) {
      write_block({first, std::min(first + kBlockRows, rows.end)},
                  {out.high + (first - rows.begin), out.stride, out.count}, noted);
    }
  }

  void report(Middle& middle) {
    // Threads find them in any order.
    std::ranges::sort(full_leverage_rows_);
    middle.full_leverage_rows = std::move(full_leverage_rows_);
    middle.has_heavy_row = has_heavy_row_;
    for (Index l = 0; l < rows_.dimension; ++l) {
      if (greatest_[l] > kDominant * totals_[l]) middle.has_dominant_row = true;
    }
  }

 private:
  static constexpr double kDominant = 0.9;

  void write_block(Range rows, const MutableVectors& out, bool noted) {
    const Index length = padded(rows.size());
    const MutableVectors z{out.high, out.stride, rows_.dimension};
    std::array<double, kBlockRows> weights;
    std::array<double, kBlockRows> factors;
    std::array<double, kBlockRows> leverages = {};
    rows_.write(rows, z, weights.data(), factors.data());
    add_squares(z, length, leverages.data());
    for (Index i = 0; i < length; ++i) {
      leverages[i] *= weights[i];
      factors[i] *= weights[i];
    }
    // Few blocks have enough leverage in all for one row to be heavy.
    const double total = kernels().dot(leverages.data(), leverages.data(), length);
    if (out.count > z.count) std::copy_n(leverages.data(), length, z.high + z.count * z.stride);
    for (Index i = 0; total * kEnoughUnits * kEnoughUnits > 1 && i < length; ++i) {
      if (leverages[i] * kEnoughUnits <= 1) continue;
      const bool full = leverages[i] >= kFullLeverage && dependence_.clusters.empty();
      if (noted) note_heavy_row(z, i, full ? std::sqrt(leverages[i] / weights[i]) : 0);
      if (full) factors[i] = leverages[i] = 0;
    }
    if (dependence_.covariance == Covariance::hc2) {
      for (Index i = 0; i < length; ++i) factors[i] /= std::sqrt(1 - leverages[i]);
    } else if (dependence_.covariance == Covariance::hc3) {
      for (Index i = 0; i < length; ++i) factors[i] /= 1 - leverages[i];
    }
    kernels().transform(z, length, {}, {factors.data(), 0, 1}, false);
    if (noted) note_squares(z, length);
  }

  /// `length` is zero unless the row's leverage is one.
  void note_heavy_row(const MutableVectors& z, Index i, double length) {
    const std::scoped_lock lock(mutex_);
    has_heavy_row_ = true;
    if (length == 0) return;
    Array& unit = full_leverage_rows_.emplace_back(z.count);
    for (Index l = 0; l < z.count; ++l) unit[l] = z.high[l * z.stride + i] / length;
  }

  void note_squares(const MutableVectors& scores, Index length) {
    Array squares(scores.count);
    for (Index l = 0; l < scores.count; ++l) {
      const double* vector = scores.high + l * scores.stride;
      squares[l] = kernels().dot(vector, vector, length);
    }
    const std::scoped_lock lock(mutex_);
    for (Index l = 0; l < scores.count; ++l) {
      totals_[l] += squares[l];
      // Only a block that dominates those before it can hold a row that dominates them all.
      for (Index i = 0; squares[l] > kDominant * totals_[l] && i < length; ++i) {
        greatest_[l] = std::max(greatest_[l], std::pow(scores.high[l * scores.stride + i], 2));
      }
    }
  }

  const RegressionRows& rows_;
  const Dependence& dependence_;
  std::mutex mutex_;
  bool has_heavy_row_ = false;
  std::vector<Array> full_leverage_rows_;
  Array totals_;
  Array greatest_;
};

/// The terms of the inclusion-exclusion formula, by their signs.
struct Terms {
  explicit Terms(Index size) : added(size), subtracted(size) {}

  void add(const Symmetric& term, bool negative = false) {
    (negative ? subtracted : added).cells.add(1.0, term.cells);
  }
  void add(const Terms& other) {
    add(other.added);
    add(other.subtracted, true);
  }

  Symmetric added;
  Symmetric subtracted;
};

/// One attempt after another at the middle matrix. The clusters' totals are kept between them.
class Summation {
 public:
  Summation(const RegressionRows& rows, const Dependence& dependence, ThreadPool& pool)
      : rows_(rows), dependence_(dependence), pool_(pool), scores_(rows, dependence) {}

  Attempt<Middle> attempt(Precision precision) {
    precision_ = precision;
    Terms terms(rows_.dimension);
    if (!dependence_.clusters.empty()) pass_over_clusters(terms);
    if (dependence_.is_serial()) {
      add_windows(terms);
    } else if (dependence_.clusters.empty()) {
      terms.add(products(rows_.count, [&](Range rows, Panel& panel) {
        scores_.write(rows, panel.vectors, first_);
      }));
    } else {
      const Index ways = std::ssize(dependence_.clusters);
      for (Index t = 0; t < std::ssize(totals_); ++t) {
        terms.add(products(totals_[t], totals_[t].rows()),
                  t >= ways && dependence_.overlaps[t - ways].subtracted);
      }
    }
    first_ = false;
    return judged(std::move(terms));
  }

  void report(Middle& middle) {
    scores_.report(middle);
    for (std::size_t w = 0; w < dependence_.clusters.size(); ++w) {
      Array& leverages = middle.leverages.emplace_back(totals_[w].rows());
      for (Index g = 0; g < totals_[w].rows(); ++g) leverages[g] = totals_[w][g][rows_.dimension];
    }
  }

 private:
  Symmetric products(Index count, std::function<void(Range, Panel&)> fill) const {
    const VectorSource source{rows_.dimension, rows_.dimension, {0, count}, std::move(fill), {}};
    return gram(source, precision_, pool_).shared;
  }

  [[nodiscard]] Symmetric products(const RowTable& table, Index count) const {
    return products(count, [&](Range rows, Panel& panel) {
      kernels().pack(
          {table[rows.begin], Element::f64, rows_.dimension, rows.size(), 1, table.width()},
          nullptr, panel.vectors.high, panel.vectors.stride);
    });
  }

  /// Of the rows in a batch that are alone in an overlap.
  [[nodiscard]] Symmetric lone_products(const Overlap& overlap, Range rows,
                                        const VectorBuffer& batch) const {
    Array lone(padded(rows.size()));
    for (Index i = 0; i < rows.size(); ++i) lone[i] = overlap.shared.codes[rows.begin + i] < 0;
    return products(rows.size(), [&](Range own, Panel& panel) {
      const MutableVectors out{panel.vectors.high, panel.vectors.stride, rows_.dimension};
      kernels().pack({batch[0] + own.begin, Element::f64, out.count, own.size(), batch.stride(), 1},
                     nullptr, out.high, out.stride);
      kernels().transform(out, padded(own.size()), {}, {&lone[own.begin], 0, 1}, false);
    });
  }

  /// Finds the clusters' totals, if they are not known, and adds the overlaps' lone rows.
  void pass_over_clusters(Terms& terms) {
    const std::vector<Overlap>& overlaps = dependence_.overlaps;
    GroupedPass pass{
        rows_.count, dependence_.observations, rows_.dimension + 1,
        [&](Range rows, const MutableVectors& out) { scores_.write(rows, out, first_); }};
    std::vector<Terms> parts;
    if (std::ranges::any_of(overlaps, &Overlap::has_lone_rows)) {
      parts.assign(parts_for(pass.rows, pass.vectors), terms);
      pass.inspect = [&](Index part, Range rows, const VectorBuffer& batch) {
        for (const Overlap& each : overlaps) {
          if (each.has_lone_rows)
            parts[part].add(lone_products(each, rows, batch), each.subtracted);
        }
      };
    }
    if (first_) {
      std::vector<const Clusters*> ways;
      ways.reserve(dependence_.clusters.size() + overlaps.size());
      for (const Clusters& each : dependence_.clusters) ways.push_back(&each);
      for (const Overlap& each : overlaps) ways.push_back(&each.shared);
      totals_ = add_by_group(pass, ways, pool_);
    } else if (pass.inspect) {
      add_by_group(pass, {}, pool_);
    }
    for (const Terms& part : parts) terms.add(part);
  }

  /// Under Bartlett's weights, the sum over pairs of scores equals that of the squares of their
  /// moving sums over `lags + 1` periods, divided by that width. So time does not grow with `lags`.
  void add_windows(Terms& terms) {
    const Index count = std::ssize(dependence_.positions);
    const Index batch = std::max(kBatchRows, 2 * dependence_.lags);
    const Index batches = ceil_div(count, batch);
    std::vector parts(std::min(parts_for(count, rows_.dimension), batches), terms.added);
    const Index each = ceil_div(batches, std::ssize(parts));
    pool_.run(std::ssize(parts), [&](Index part, int /*worker*/) {
      const Range own = piece(part, each, batches);
      for (Index b = own.begin; b < own.end; ++b) add_windows(piece(b, batch, count), parts[part]);
    });
    for (const Symmetric& part : parts) terms.add(part);
  }

  /// For the windows that end from the first of these rows or clusters until the next after them.
  void add_windows(Range own, Symmetric& sum) {
    const std::vector<Index>& at = dependence_.positions;
    const Index width = dependence_.lags + 1;
    const Index stop = own.end < std::ssize(at) ? at[own.end] : at.back() + width;
    Index now = at[own.begin];
    Index oldest = now < stop ? std::ranges::upper_bound(at, now - width) - at.begin() : own.begin;
    const Index offset = totals_.empty() ? oldest : 0;
    const RowTable read = totals_.empty() ? read_scores(oldest, own) : RowTable();
    const RowTable& scores = totals_.empty() ? read : totals_.front();

    const Index cells = scores.width();
    const RowTable windows(std::min(kBatchRows, stop - now), cells);
    const RowAdder add_row(cells);
    Array moving(cells);
    Index filled = 0;
    for (Index next = oldest; now < stop;) {
      for (; next < own.end && at[next] <= now; ++next) {
        add_row(moving.data(), 1, scores[next - offset]);
      }
      for (; oldest < next && at[oldest] + width <= now; ++oldest) {
        add_row(moving.data(), -1, scores[oldest - offset]);
      }
      Index until = next < own.end ? at[next] : stop;
      if (oldest == next) {
        std::ranges::fill(moving, 0.0);
      } else {  // the sum stays the same until a score enters or leaves
        until = std::min(until, at[oldest] + width);
        const double factor = until == now + 1 ? 1 : std::sqrt(static_cast<double>(until - now));
        double* window = windows[filled++];
        for (Index l = 0; l < cells; ++l) window[l] = factor * moving[l];
      }
      now = until;
      if (filled < windows.rows() && now < stop) continue;
      sum.cells.add(Extended(1) / static_cast<double>(width),
                    products(windows, std::exchange(filled, 0)).cells);
      pool_.poll();
    }
  }

  /// Those of `own`, and of the rows before it from `first`, which are noted elsewhere.
  RowTable read_scores(Index first, Range own) {
    RowTable table(own.end - first, rows_.dimension);
    VectorBuffer block(rows_.dimension, std::min(kBlockRows, table.rows()));
    for (Index begin = first; begin < own.end; pool_.poll()) {
      const Index end = std::min(begin + kBlockRows, begin < own.begin ? own.begin : own.end);
      scores_.write({begin, end}, block.out(), first_ && begin >= own.begin);
      table.set(begin - first, block.vectors(), end - begin);
      begin = end;
    }
    return table;
  }

  /// Sums in double serve if no combination of the coordinates loses over four digits to
  /// cancellation.
  [[nodiscard]] Attempt<Middle> judged(Terms terms) const {
    constexpr double kLeastEigenvalue = 1e-4;
    const bool standard = precision_ == Precision::standard;
    Middle middle;
    middle.matrix = terms.added;
    middle.matrix.cells.add(-1.0, terms.subtracted.cells);
    terms.add(terms.subtracted);
    System sizes{terms.added, std::vector<double>(rows_.dimension), {}, {}};
    for (Index l = 0; l < rows_.dimension; ++l) {
      middle.noise.push_back((standard ? 1e-14 : 1e-22) * terms.added(l, l).high);
      sizes.constant.push_back(terms.added(l, l).high == 0);
    }
    if (standard && !Factor::in_double(sizes, pool_, kLeastEigenvalue)) return {};
    return {std::move(middle), 0};
  }

  const RegressionRows& rows_;
  const Dependence& dependence_;
  ThreadPool& pool_;
  Scores scores_;
  Precision precision_ = Precision::standard;
  bool first_ = true;
  /// Of the clusters and then of the overlaps, with the leverage in the last column.
  std::vector<RowTable> totals_;
};

}  // namespace

Middle middle_matrix(const RegressionRows& rows, const Dependence& dependence, ThreadPool& pool) {
  static constexpr std::array kPlans{Plan{}, Plan{.precision = Precision::extended}};
  Summation summation(rows, dependence, pool);
  Middle middle = first_accurate(kPlans, [&](const Plan& plan, bool /*is_last*/) {
    return summation.attempt(plan.precision);
  });
  summation.report(middle);
  return middle;
}

}  // namespace gramfit::detail

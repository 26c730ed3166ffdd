// All searches work on a table: the cross-products of [y X], scaled to a unit diagonal. Eliminating
// some columns leaves their RSS in its corner. Its inverse gives the cost of dropping columns in
// the same way, and so the bounds.
#include "selection/subset_search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <limits>
#include <type_traits>

#include "support/attempt.hpp"

namespace gramfit::detail {
namespace {

using Method = SubsetOptions::Method;

/// Added to the diagonal of collinear columns, so that the table has an inverse.
constexpr double kLeastRidge = 1e-20;
constexpr double kExtendedEpsilon = 3e-32;
/// The automatic method's work, in cells of double precision: a second or two.
constexpr double kBudget = 3e9;
constexpr double kInfinite = std::numeric_limits<double>::infinity();

double rounded(double value) { return value; }
double rounded(Extended value) { return value.high; }

/// A lower triangle, row by row, so that the last column is cheap to eliminate or to leave out.
template <class T>
struct Triangle {
  std::vector<T> cells;

  T* row(Index i) { return &cells[Symmetric::start(i)]; }
  T& operator()(Index i, Index j) { return i < j ? row(j)[i] : row(i)[j]; }

  void copy(const Triangle& other, Index last) {
    cells.assign(other.cells.begin(), other.cells.begin() + Symmetric::start(last + 1));
  }

  void eliminate(Index last) {
    const T* pivot = row(last);
    const T inverse = 1.0 / pivot[last];
    for (Index i = 0; i < last; ++i) {
      const T factor = pivot[i] * inverse;
      T* out = row(i);
      for (Index j = 0; j <= i; ++j) out[j] -= factor * pivot[j];
    }
  }

  void exchange(Index a, Index b, Index last) {
    for (Index k = 0; k <= last && a != b; ++k) {
      if (k != a && k != b) std::swap((*this)(k, a), (*this)(k, b));
    }
    std::swap(row(a)[a], row(b)[b]);
  }
};

/// What eliminating some columns of a table would take from its corner.
template <class Table>
auto reduction(Table& table, std::span<const Index> columns) {
  Triangle<std::remove_cvref_t<decltype(table(0, 0))>> block;
  const Index count = std::ssize(columns);
  block.cells.resize(Symmetric::start(count + 1));
  for (Index i = 0; i < count; ++i) {
    block(i + 1, 0) = table(columns[i], 0);
    for (Index j = 0; j <= i; ++j) block(i + 1, j + 1) = table(columns[i], columns[j]);
  }
  for (Index last = count; last > 0; --last) block.eliminate(last);
  return -block(0, 0);
}

/// Brings a column into the regression that a table holds, or with `sign` -1 takes it out again.
void sweep(Symmetric& table, Index k, double sign) {
  ExtendedVector column(table.size);
  for (Index i = 0; i < table.size; ++i) column.set(i, table(i, k));
  const Extended inverse = 1.0 / column[k];
  table.add_outer(-inverse, column, column);
  for (Index i = 0; i < table.size; ++i) {
    table.set(std::max(i, k), std::min(i, k), i == k ? -inverse : column[i] * inverse * sign);
  }
}

/// Each term's columns in the table.
using Terms = std::vector<std::vector<Index>>;

/// For each size, the best terms so far with at most that many columns.
struct Records {
  explicit Records(Index largest) : to_beat(largest + 1, kInfinite), terms(largest + 1) {}

  /// A tie goes to the earlier offer, or to the smaller one.
  void offer(Index size, double rss, const std::vector<Index>& chosen) {
    const double margin = 1e-9 * std::abs(rss) + 1e-24;
    for (Index k = size; k < std::ssize(to_beat) && rss < to_beat[k]; ++k) {
      to_beat[k] = rss - margin;
      terms[k] = chosen;
    }
  }

  std::vector<double> to_beat;
  Terms terms;
};

/// Adds to an empty table, or drops from a full one, the term that does best for each of its
/// columns.
void stepwise(Symmetric table, const Terms& terms, bool forward, Records& records,
              ThreadPool& pool) {
  std::vector<Index> chosen;
  std::vector<bool> moved(terms.size());
  for (Index t = 0; t < std::ssize(terms) && !forward; ++t) chosen.push_back(t);
  for (Index size = forward ? 0 : table.size - 1;;) {
    records.offer(size, table(0, 0).high, chosen);
    const Index room = forward ? std::ssize(records.terms) - 1 - size : size;
    Index best = -1;
    double most = -kInfinite;
    for (Index t = 0; t < std::ssize(terms); ++t) {
      if (moved[t] || std::ssize(terms[t]) > room) continue;
      const double gain = reduction(table, terms[t]).high / static_cast<double>(terms[t].size());
      if (gain <= most) continue;
      most = gain;
      best = t;
    }
    if (best < 0) return;
    moved[best] = true;
    for (const Index j : terms[best]) {
      sweep(table, j, forward ? 1 : -1);
      size += forward ? 1 : -1;
      pool.poll();
    }
    if (std::erase(chosen, best) == 0) chosen.push_back(best);
  }
}

/// Each node has some terms in, some out, and the rest free. It branches on the free term whose
/// loss would cost most, since the branch without it is then soon cut off.
template <class T>
class BranchAndBound {
 public:
  BranchAndBound(const Terms& terms, Records& records, double budget, ThreadPool& pool)
      : terms_(terms), records_(records), budget_(budget), pool_(pool) {}

  /// From the table before and after sweeping every column. False if the budget ran out.
  bool run(const Symmetric& empty, const Symmetric& full) {
    Node& root = nodes_.emplace_back();
    for (Index i = 0; i < empty.cells.size(); ++i) {
      root.adding.cells.push_back(convert(empty.cells[i]));
      root.dropping.cells.push_back(convert(-full.cells[i]));
    }
    root.term_at = {-1};
    for (Index t = 0; t < std::ssize(terms_); ++t) {
      root.term_at.insert(root.term_at.end(), terms_[t].size(), t);
    }
    visit(0, std::ssize(records_.terms) - 1);
    return budget_ >= 0;
  }

 private:
  struct Node {
    /// Over y and the free columns. The corners are the RSS with none, and minus that with all.
    Triangle<T> adding;
    Triangle<T> dropping;
    std::vector<Index> term_at;

    [[nodiscard]] Index free() const { return std::ssize(term_at) - 1; }
  };

  static T convert(Extended value) {
    if constexpr (std::is_same_v<T, double>) {
      return value.high;
    } else {
      return value;
    }
  }

  [[nodiscard]] Index width(Index term) const { return std::ssize(terms_[term]); }

  /// For each free column, the reduction by its whole term.
  void find_reductions(const Node& node, Triangle<T>& table) {
    reductions_.assign(node.term_at.size(), 0.0);
    for (Index i = 1; i <= node.free(); ++i) {
      if (width(node.term_at[i]) == 1) {
        reductions_[i] = table.row(i)[0] * table.row(i)[0] / table.row(i)[i];
      } else if (rounded(reductions_[i]) == 0) {
        columns_.clear();
        for (Index j = 1; j <= node.free(); ++j) {
          if (node.term_at[j] == node.term_at[i]) columns_.push_back(j);
        }
        const T shared = reduction(table, columns_);
        for (const Index j : columns_) reductions_[j] = shared;
      }
    }
  }

  /// Searches the subsets that add free terms to the `used` columns, up to the size `limit`.
  void visit(Index used, Index limit) {
    const std::size_t depth = chosen_.size();
    if (nodes_.size() == depth + 1) nodes_.emplace_back();
    Node& node = nodes_[depth];
    Node& child = nodes_[depth + 1];
    while (budget_ >= 0) {
      const Index count = node.free();
      budget_ -= static_cast<double>((count + 20) * (count + 20)) * (sizeof(T) > 8 ? 12 : 1);
      if (++visits_ % 256 == 0) pool_.poll();
      find_reductions(node, node.dropping);
      costs_.clear();
      for (Index i = 1; i <= count; ++i) costs_.push_back(rounded(reductions_[i]));
      // To keep r columns is to drop one of the r + 1 dearest.
      const double least = -rounded(node.dropping(0, 0));
      const auto is_hopeless = [&](Index kept) {
        const double slack = records_.to_beat[used + kept] - least;
        return slack <= 0 ||
               std::ranges::count_if(costs_, [&](double cost) { return cost >= slack; }) > kept;
      };
      limit = std::min(limit, used + count);
      while (limit > used && is_hopeless(limit - used)) --limit;
      if (limit == used) return;
      if (limit - used <= 2) return finish(node, used, limit - used);

      const Index term = node.term_at[1 + (std::ranges::max_element(costs_) - costs_.begin())];
      Index last = count;
      for (Index i = count; i > 0; --i) {
        if (node.term_at[i] != term) continue;
        node.adding.exchange(i, last, count);
        node.dropping.exchange(i, last, count);
        std::swap(node.term_at[i], node.term_at[last--]);
      }
      node.term_at.resize(last + 1);
      if (used + width(term) <= limit) {
        child.term_at = node.term_at;
        child.dropping.copy(node.dropping, last);
        child.adding.copy(node.adding, count);
        for (Index i = count; i > last; --i) child.adding.eliminate(i);
        chosen_.push_back(term);
        records_.offer(used + width(term), rounded(child.adding(0, 0)), chosen_);
        visit(used + width(term), limit);
        chosen_.pop_back();
      }
      for (Index i = count; i > last; --i) node.dropping.eliminate(i);
    }
  }

  /// Tries every way to add one or two columns, which costs no more than a branch.
  void finish(Node& node, Index used, Index room) {
    Triangle<T>& table = node.adding;
    find_reductions(node, table);
    for (Index i = 1; i <= node.free(); ++i) {
      const Index term = node.term_at[i];
      if (width(term) > room) continue;
      const T rss = table(0, 0) - reductions_[i];
      chosen_.push_back(term);
      records_.offer(used + width(term), rounded(rss), chosen_);
      if (width(term) < room) {
        const T* row = table.row(i);
        const T inverse = 1.0 / row[i];
        const T needed = rss - records_.to_beat[used + 2];
        for (Index j = 1; j < i; ++j) {
          const T factor = row[j] * inverse;
          const T cross = table.row(j)[0] - factor * row[0];
          const T squares = table.row(j)[j] - factor * row[j];
          if (rounded(cross * cross - needed * squares) <= 0 || width(node.term_at[j]) > 1)
            continue;
          chosen_.push_back(node.term_at[j]);
          records_.offer(used + 2, rounded(rss - cross * cross / squares), chosen_);
          chosen_.pop_back();
        }
      }
      chosen_.pop_back();
    }
  }

  const Terms& terms_;
  Records& records_;
  double budget_;
  ThreadPool& pool_;
  Index visits_ = 0;
  /// One for each depth. References to them survive growth.
  std::deque<Node> nodes_;
  std::vector<Index> chosen_;
  std::vector<T> reductions_;
  std::vector<double> costs_;
  std::vector<Index> columns_;
};

/// The table of the columns that are not constant.
struct Candidates {
  Candidates(const ModelMoments& sums, Index target, std::span<const Index> widths,
             ThreadPool& pool) {
    const std::vector<bool> constant = sums.constant();
    for (Index j = 0; const Index width : widths) {
      std::vector<Index> term;
      for (const Index end = j + width; j < end; ++j) {
        if (constant[j]) continue;
        term.push_back(std::ssize(features));
        features.push_back(j);
      }
      if (!term.empty()) terms.push_back(std::move(term));
    }
    const auto cell = [&](Index i, Index j) {
      if (j > 0) return sums->xx(features[i], features[j]);
      return i > 0 ? sums->xy[target][features[i]] : sums->yy[target];
    };
    table = Symmetric(std::ssize(features));
    std::vector<double> scales;
    for (Index i = 0; i < table.size; ++i) {
      scales.push_back(cell(i, i).high > 0 ? 1 / std::sqrt(cell(i, i).high) : 0);
      for (Index j = 0; j <= i; ++j) table.set(i, j, cell(i, j) * scales[i] * scales[j]);
    }

    // Where nothing will be proved, a ridge on every column saves finding the collinear ones.
    const bool provable = sums->features() <= SubsetOptions::kMostExactColumns;
    const auto factor = provable ? sums.factor({}, pool) : nullptr;
    if (provable && !factor->collinear().empty()) find_hidden(sums, *factor, scales);
    for (Index i = 1; i < table.size; ++i) {
      if (provable && !std::ranges::binary_search(factor->collinear(), features[i])) continue;
      const double own = kLeastRidge + std::pow(sums.rounding(features[i]) * scales[i], 2);
      table.set(i, i, table(i, i) + own);
      ridge = std::max(ridge, own);
    }
    for (Index i = 1; i < table.size && provable; ++i) {
      const Remainder remainder = factor->remainder(features[i]);
      for (Index j = 1; j <= i && remainder.independent; ++j) {
        inflation += std::pow(remainder.combination.high[features[j]] / scales[j], 2);
      }
    }
  }

  /// A dependence can hide columns that are nearly, but not quite, dependent by themselves: those
  /// left when its smallest term is taken out, or a pair.
  void find_hidden(const ModelMoments& sums, const Factor& factor, std::span<const double> scales) {
    for (const Array& dependence : factor.dependences()) {
      double squares = 0;
      double least = kInfinite;
      for (Index i = 1; i < table.size; ++i) {
        const double term = std::pow(dependence[features[i]] / scales[i], 2);
        squares += term;
        if (term > 0) least = std::min(least, term);
      }
      hidden = std::max(hidden, squares / least);
    }
    const auto noise = [&](Index i) { return sums.rounding(features[i]) * scales[i] + 1e-14; };
    for (Index i = 1; i < table.size; ++i) {
      for (Index j = 1; j < i; ++j) {
        const double left = (table(i, i) - table(i, j) * table(i, j) / table(j, j)).high;
        if (left > std::pow(noise(i) + noise(j), 2)) hidden = std::max(hidden, 1 / left);
      }
    }
  }

  /// The relative error of an RSS or a bound, in arithmetic of this precision, given the table with
  /// every column swept. An RSS is taken to be at least `floor`.
  [[nodiscard]] double error(const Symmetric& full, double epsilon, double floor) const {
    double trace = 0;
    for (Index i = 1; i < full.size; ++i) trace += std::abs(full(i, i).high);
    return epsilon * trace * static_cast<double>(full.size) +
           (4 * epsilon + ridge) * (1 + inflation + hidden) / std::max(full(0, 0).high, floor);
  }

  /// For each column of the table but y's, its place in X.
  std::vector<Index> features = {-1};
  Terms terms;
  Symmetric table;
  double ridge = 0;
  /// The sum of the independent columns' variance inflation factors.
  double inflation = 0;
  /// The largest such factor in a subset that the independent columns do not show.
  double hidden = 0;
};

}  // namespace

FoundSubsets search_subsets(const ModelMoments& sums, Index target, Index largest,
                            const SubsetOptions& options, ThreadPool& pool) {
  const Candidates candidates(sums, target, options.widths, pool);
  const auto& [features, terms, table, ridge, inflation, hidden] = candidates;
  const bool too_wide = sums->features() > SubsetOptions::kMostExactColumns;
  const Method method =
      options.method == Method::automatic && too_wide ? Method::forward : options.method;
  FoundSubsets found;
  Records records(largest);
  if (method != Method::backward) stepwise(table, terms, true, records, pool);
  if (method != Method::forward) {
    Symmetric full = table;
    for (Index j = 1; j < full.size; ++j) {
      sweep(full, j, 1);
      pool.poll();
    }
    stepwise(full, terms, false, records, pool);
    if (method != Method::backward) {
      const double budget = method == Method::exact ? kInfinite : kBudget;
      const bool finished =
          is_accepted(candidates.error(full, std::numeric_limits<double>::epsilon(), 1e-30))
              ? BranchAndBound<double>(terms, records, budget, pool).run(table, full)
              : BranchAndBound<Extended>(terms, records, budget, pool).run(table, full);
      const double least = std::max(records.to_beat.back(), 1e-8);
      found.proved = finished && is_accepted(candidates.error(full, kExtendedEpsilon, least));
    }
  }
  for (const std::vector<Index>& chosen : records.terms) {
    std::vector<Index>& subset = found.subsets.emplace_back();
    for (const Index t : chosen) {
      for (const Index j : terms[t]) subset.push_back(features[j]);
    }
    std::ranges::sort(subset);
  }
  return found;
}

}  // namespace gramfit::detail

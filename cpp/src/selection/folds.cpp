#include "selection/folds.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/objective.hpp"
#include "moments/accumulate.hpp"

namespace gramfit::detail {
namespace {

RowSet runs_of(std::span<const Index> listed, Index rows, Index split) {
  std::vector<Index> sorted;
  if (!std::ranges::is_sorted(listed)) {
    sorted.assign(listed.begin(), listed.end());
    std::ranges::sort(sorted);
    listed = sorted;
  }
  RowSet runs;
  for (const Index row : listed) {
    require(row >= 0 && row < rows, "split ", split, " of cv names row ", row, ", but X has ", rows,
            " rows; make the splits for this data");
    if (runs.empty() || runs.back().end != row) runs.push_back({row, row});
    ++runs.back().end;
  }
  return runs;
}

RowSet others(const RowSet& runs, Index rows) {
  RowSet rest;
  Index next = 0;
  for (const Range run : runs) {
    if (run.begin > next) rest.push_back({next, run.begin});
    next = std::max(next, run.end);
  }
  if (next < rows) rest.push_back({next, rows});
  return rest;
}

/// As scikit-learn's KFold, over the rows that are not to be ignored.
std::vector<Fold> consecutive_folds(const Dataset& data, Index count) {
  const Index n = data.rows();
  const Array weights = data.skips_zero_weight() ? weights_on(data, {{0, n}}) : Array();
  const auto counts = [&](Index row) { return weights.empty() || weights[row] != 0; };
  const Index kept = weights.empty() ? n : std::ssize(weights) - std::ranges::count(weights, 0.0);
  require(count >= 2, "cv is ", count, "; cross-validation needs at least 2 folds");
  require(count <= kept, "cv is ", count, ", but X has only ", kept, " rows (n_samples=", kept,
          "); use fewer folds");
  std::vector<Fold> folds;
  for (Index fold = 0, end = 0; fold < count; ++fold) {
    const Index begin = end;
    for (Index left = kept / count + (fold < kept % count ? 1 : 0); left > 0; ++end) {
      left -= counts(end) ? 1 : 0;
    }
    const RowSet test{{begin, fold + 1 < count ? end : n}};
    folds.push_back({test, others(test, n)});
  }
  return folds;
}

/// Whether each row is tested once, after training on all those outside its fold.
bool divides(std::span<const Fold> folds, Index rows) {
  std::vector<bool> seen(rows);
  const auto same = [](Range a, Range b) { return a.begin == b.begin && a.end == b.end; };
  for (const Fold& fold : folds) {
    if (!std::ranges::equal(fold.train, others(fold.test, rows), same)) return false;
    for (const Range run : fold.test) {
      for (Index i = run.begin; i < run.end; ++i) {
        if (seen[i]) return false;
        seen[i] = true;
      }
    }
  }
  return std::ranges::count(seen, true) == rows;
}

/// Reads the data a block of rows at a time, and deals each block out to the sets.
void deal_rows(const Dataset& data, std::span<const RowSet* const> sets, std::span<Sums> sums,
               Precision precision, Team& team) {
  const Index p = data.features();
  const Index k = data.targets();
  const Index stride = padded(p) + padded(k);
  const Index height = std::min(data.rows(), std::max<Index>(2'000'000 / stride, 8 * p));
  Array block(height * stride);
  Array weights(padded(height));
  std::vector<Array> copies(team.workers(std::ssize(sets)));
  for (Index b = 0; b * height < data.rows(); ++b) {
    const Range rows = piece(b, height, data.rows());
    data.read_weights(rows, weights.data());
    team.split(rows.size(), 256, [&](Range own) {
      const Range part{rows.begin + own.begin, rows.begin + own.end};
      data.x().read_rows(part, {0, p}, &block[own.begin * stride], stride);
      data.y().read_rows(part, {0, k}, &block[own.begin * stride + padded(p)], stride);
    });
    team.run(std::ssize(sets), [&](Index s, int worker) {
      Array& copy = copies[worker];
      copy.clear();
      Array own_weights;
      for (auto run = std::ranges::upper_bound(*sets[s], rows.begin, {}, &Range::end);
           run != sets[s]->end() && run->begin < rows.end; ++run) {
        const Index first = std::max(run->begin, rows.begin) - rows.begin;
        const Index last = std::min(run->end, rows.end) - rows.begin;
        copy.insert(copy.end(), block.begin() + first * stride, block.begin() + last * stride);
        own_weights.insert(own_weights.end(), weights.begin() + first, weights.begin() + last);
      }
      const Index n = std::ssize(own_weights);
      if (n == 0) return;
      Data part{strided(copy.data(), n, p, stride, 1), strided(&copy[padded(p)], n, k, stride, 1),
                std::nullopt, data.skips_zero_weight()};
      if (data.weights() != nullptr) part.weights = column(own_weights);
      sums[s].merge(accumulate(Dataset(part), {0, n}, precision, team));
    });
  }
  for (Sums& each : sums) each.epsilon = data.x().epsilon();
}

std::vector<FoldSums::Shared> sums_of(const Dataset& data, std::span<const RowSet* const> sets,
                                      Precision precision, Team& team) {
  std::vector<Sums> sums(sets.size(), Sums(data.features(), data.targets()));
  const auto scattered = [](const RowSet* set) { return set->size() > 4; };
  if (std::ranges::none_of(sets, scattered)) {
    for (Index s = 0; s < std::ssize(sets); ++s) {
      for (const Range run : *sets[s]) sums[s].merge(accumulate(data, run, precision, team));
      team.poll();
    }
  } else if (data.x().sparse() != nullptr ||
             data.has_integers_beyond(kDoubleBits, {0, data.rows()})) {
    // Dealing copies the cells as dense doubles, which suits neither.
    for (Index s = 0; s < std::ssize(sets); ++s) {
      const Array weights = weights_on(data, *sets[s]);
      const Dataset part(data, column(weights.data(), data.rows()));
      sums[s] = accumulate(part, {0, data.rows()}, precision, team);
    }
  } else {
    try {
      deal_rows(data, sets, sums, precision, team);
    } catch (const BadValue&) {
      data.refuse_bad_cells(team);  // by the row's place in the data, not in a copy
      throw;
    }
  }
  std::vector<FoldSums::Shared> shared;
  shared.reserve(sums.size());
  for (Sums& each : sums) shared.push_back(std::make_shared<Sums>(std::move(each)));
  return shared;
}

}  // namespace

std::vector<Fold> folds_of(const Dataset& data, const Search& search) {
  if (search.splits.empty()) return consecutive_folds(data, search.folds);
  std::vector<Fold> folds;
  for (const Split& split : search.splits) {
    const Index s = std::ssize(folds);
    Fold& fold = folds.emplace_back(Fold{runs_of(split.test, data.rows(), s)});
    fold.train =
        split.train ? runs_of(*split.train, data.rows(), s) : others(fold.test, data.rows());
  }
  return folds;
}

Array weights_on(const Dataset& data, const RowSet& rows) {
  Array all(padded(data.rows()));
  data.read_weights({0, data.rows()}, all.data());
  Array weights(all.size());
  for (const Range run : rows) {
    for (Index i = run.begin; i < run.end; ++i) weights[i] += all[i];
  }
  return weights;
}

FoldSums::FoldSums(std::vector<Shared> parts)
    : tests_(std::move(parts)), group_(std::lround(std::sqrt(count()))) {
  Sums total(test(0).features(), test(0).targets());
  groups_.assign(ceil_div(count(), group_), total);
  for (Index fold = 0; fold < count(); ++fold) groups_[fold / group_].merge(test(fold));
  for (const Sums& group : groups_) total.merge(group);
  total_ = std::make_shared<Sums>(std::move(total));
}

FoldSums FoldSums::of(const Dataset& data, std::span<const Fold> folds, Precision precision,
                      Team& team) {
  std::vector<const RowSet*> sets;
  for (const Fold& fold : folds) sets.push_back(&fold.test);
  if (divides(folds, data.rows())) return FoldSums(sums_of(data, sets, precision, team));
  FoldSums result;
  result.total_ = std::make_shared<Sums>(accumulate(data, {0, data.rows()}, precision, team));
  result.tests_ = sums_of(data, sets, precision, team);
  std::ranges::transform(folds, sets.begin(), [](const Fold& fold) { return &fold.train; });
  result.trains_ = sums_of(data, sets, precision, team);
  return result;
}

Sums FoldSums::train(Index fold) const {
  if (!trains_.empty()) return *trains_[fold];
  // Merged, not subtracted from the total: a column that is constant here must come out so.
  Sums sums(total_->features(), total_->targets());
  for (Index g = 0; g < std::ssize(groups_); ++g) {
    if (g != fold / group_) sums.merge(groups_[g]);
  }
  const Range neighbours = piece(fold / group_, group_, count());
  for (Index other = neighbours.begin; other < neighbours.end; ++other) {
    if (other != fold) sums.merge(test(other));
  }
  return sums;
}

}  // namespace gramfit::detail

#include "selection/folds.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// The finaliser of SplitMix64, which scatters consecutive numbers.
std::uint64_t hash(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31U);
}

/// The folds of `count` consecutive rows, starting at `rule.first_row`.
std::vector<std::int32_t> folds_of_sequence(const FoldRule& rule, Index count) {
  const Index k = rule.folds;
  std::vector<std::int32_t> folds(count);
  if (const auto total = rule.consecutive_rows) {
    // As in scikit-learn's KFold, the first folds take the rows that are left over.
    for (Index fold = 1; fold < k; ++fold) {
      const auto start = [&](Index f) {
        return std::clamp<Index>(f * (*total / k) + std::min(f, *total % k) - rule.first_row, 0,
                                 count);
      };
      std::fill(folds.begin() + start(fold),
                folds.begin() + (fold + 1 < k ? start(fold + 1) : count), fold);
    }
    return folds;
  }
  // Each block of k rows takes the folds in a pseudo-random rotation. With no rotation, periodic
  // data could put all of one weekday in one fold.
  for (Index block = rule.first_row / k, at = rule.first_row % k, i = 0; i < count;
       ++block, at = 0) {
    const auto rotation = static_cast<Index>(((hash(block) >> 32U) * k) >> 32U);
    for (; at < k && i < count; ++at, ++i) {
      folds[i] = static_cast<std::int32_t>(at + rotation - (at + rotation >= k ? k : 0));
    }
  }
  return folds;
}

Array all_weights(const Dataset& data) {
  Array weights(padded(data.rows()));
  data.read_weights({0, data.rows()}, weights.data());
  return weights;
}

Index count_observations(const Dataset& data) {
  if (data.weights() == nullptr) return data.rows();
  return std::ranges::count_if(all_weights(data), [](double weight) { return weight != 0; });
}

std::vector<std::int32_t> assign(const Dataset& data, const FoldRule& rule) {
  require(rule.folds >= 2 && rule.folds <= std::numeric_limits<std::int32_t>::max(), Subject{"cv"},
          "is ", rule.folds,
          Remedy{"Cross-validation needs at least 2 folds, and fewer than 2^31"});
  require(rule.first_row >= 0, Subject{"first_row"}, "is ", rule.first_row,
          Remedy{"It must be zero or more"});
  std::vector<std::int32_t> sequence = folds_of_sequence(rule, data.rows());
  if (data.weights() == nullptr) return sequence;
  // Rows of weight zero are skipped, so the others get the same folds as without them.
  const Array weights = all_weights(data);
  std::vector<std::int32_t> folds(data.rows());
  for (Index i = 0, next = 0; i < data.rows(); next += weights[i++] != 0 ? 1 : 0) {
    folds[i] = sequence[next];
  }
  return folds;
}

std::vector<Index> sorted(std::span<const Index> listed) {
  std::vector<Index> rows(listed.begin(), listed.end());
  if (!std::ranges::is_sorted(rows)) std::ranges::sort(rows);
  return rows;
}

/// Each row's split, if the splits' test rows divide the data. Otherwise nothing.
std::vector<std::int32_t> as_partition(std::span<const Split> splits, Index rows) {
  std::vector<std::int32_t> folds(rows, -1);
  for (std::int32_t fold = 0; const Split& split : splits) {
    if (split.train) return {};
    for (const Index row : split.test) {
      if (std::exchange(folds[row], fold) >= 0) return {};
    }
    ++fold;
  }
  if (std::ranges::count(folds, -1) > 0) return {};
  return folds;
}

}  // namespace

Folds::Folds(const Dataset& data, const Search& search)
    : rows_(data.rows()),
      count_(search.splits.empty() ? search.folds : std::ssize(search.splits)),
      splits_(search.splits) {
  if (splits_.empty()) {
    const Index kept = count_observations(data);
    require_observations(kept);
    require(count_ <= kept, Subject{"cv"}, "is ", count_, ", but X has only ", kept,
            " rows (n_samples=", kept, ")", Remedy{"Use fewer folds"});
    partition_ = assign(data, {count_, 0, search.shuffle ? std::nullopt : std::optional(kept)});
    return;
  }
  for (Index s = 0; s < count_; ++s) {
    for (const auto listed : {splits_[s].test, splits_[s].train.value_or(splits_[s].test)}) {
      for (const Index row : listed) {
        require(row >= 0 && row < rows_, "split ", s, " of cv names row ", row, ", but X has ",
                rows_, " rows", Remedy{"Make the splits for this data"});
      }
    }
  }
  partition_ = as_partition(splits_, rows_);
}

std::vector<Index> Folds::test_rows(Index fold) const {
  if (!splits_.empty()) return sorted(splits_[fold].test);
  std::vector<Index> rows;
  for (Index i = 0; i < rows_; ++i) {
    if (partition_[i] == fold) rows.push_back(i);
  }
  return rows;
}

std::vector<Index> Folds::train_rows(Index fold) const {
  if (!splits_.empty()) {
    if (const auto& train = splits_[fold].train) return sorted(*train);
  }
  std::vector<bool> tested(rows_);
  for (const Index row : test_rows(fold)) tested[row] = true;
  std::vector<Index> rows;
  for (Index i = 0; i < rows_; ++i) {
    if (!tested[i]) rows.push_back(i);
  }
  return rows;
}

Array weights_on(const Dataset& data, std::span<const Index> rows) {
  const Array all = all_weights(data);
  Array weights(all.size());
  for (const Index row : rows) weights[row] += all[row];
  return weights;
}

}  // namespace gramfit::detail

std::vector<std::int32_t> gramfit::assign_folds(const Data& data, const FoldRule& rule) {
  return detail::assign(detail::Dataset(data), rule);
}

#include "selection/fold_moments.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fit/plan.hpp"
#include "moments/accumulate.hpp"

namespace gramfit::detail {
namespace {

FoldMoments::Shared to_shared(MomentsData sums) {
  return std::make_shared<const MomentsData>(std::move(sums));
}

bool are_done(Range folds, const std::vector<bool>& done) {
  const auto end = done.begin() + (done.empty() ? 0 : folds.end);
  return !done.empty() && std::find(done.begin() + folds.begin, end, false) == end;
}

}  // namespace

FoldMoments::FoldMoments(std::vector<Shared> parts)
    : count_(std::ssize(parts)), parts_(std::move(parts)) {
  merge_parts();
}

FoldMoments::FoldMoments(const Dataset& data, const Folds& folds, Precision precision,
                         ThreadPool& pool)
    : count_(folds.count()),
      data_(&data),
      folds_(&folds),
      read_([precision, &pool](const Dataset& part, Range rows) {
        return accumulate(part, rows, precision, pool);
      }),
      folds_per_part_(ceil_div(count_, folds_to_keep(data, count_))) {
  std::span<const std::int32_t> partition = folds.partition();
  if (partition.empty()) {
    total_ = to_shared(read_(data, {0, data.rows()}));
    for (Index fold = 0; fold < count_ && folds_per_part_ == 1; ++fold) {
      parts_.push_back(to_shared(moments_of_rows(data, folds.test_rows(fold), read_, pool)));
      trains_.push_back(to_shared(moments_of_rows(data, folds.train_rows(fold), read_, pool)));
    }
    return;
  }
  std::vector<std::int32_t> coarse;
  if (folds_per_part_ > 1) {
    grouping_ = std::make_unique<Grouping>(partition, Range{0, data.rows()}, count_);
    for (const std::int32_t fold : partition)
      coarse.push_back(static_cast<std::int32_t>(fold / folds_per_part_));
    partition = coarse;
  }
  const Index parts = ceil_div(count_, folds_per_part_);
  for (MomentsData& sums : moments_by_group(data, partition, parts, read_, pool))
    parts_.push_back(to_shared(std::move(sums)));
  merge_parts();
}

void FoldMoments::merge_parts() {
  const Index parts = std::ssize(parts_);
  parts_per_group_ = std::lround(std::sqrt(parts));
  MomentsData total(parts_[0]->features(), parts_[0]->targets());
  groups_.assign(ceil_div(parts, parts_per_group_), total);
  for (Index part = 0; part < parts; ++part) groups_[part / parts_per_group_].merge(*parts_[part]);
  for (const MomentsData& group : groups_) total.merge(group);
  total_ = to_shared(std::move(total));
}

MomentsData FoldMoments::outside(Index part) const {
  MomentsData sums(total_->features(), total_->targets());
  const Index own = part / parts_per_group_;
  for (Index g = 0; g < std::ssize(groups_); ++g) {
    if (g != own) sums.merge(groups_[g]);
  }
  const Range neighbours = piece(own, parts_per_group_, std::ssize(parts_));
  for (Index other = neighbours.begin; other < neighbours.end; ++other) {
    if (other != part) sums.merge(*parts_[other]);
  }
  return sums;
}

std::vector<Index> FoldMoments::rows_of(Range folds) const {
  std::vector<Index> rows;
  for (Index fold = folds.begin; fold < folds.end; ++fold)
    std::ranges::copy(grouping_->rows(fold), std::back_inserter(rows));
  std::ranges::sort(rows);
  return rows;
}

std::vector<Index> FoldMoments::test_rows(Index fold) const {
  return grouping_ ? rows_of({fold, fold + 1}) : folds_->test_rows(fold);
}

// NOLINTNEXTLINE(misc-no-recursion): its depth is the logarithm of the folds
void FoldMoments::halve(Range folds, MomentsData others, ThreadPool& pool, const Visit& visit,
                        const std::vector<bool>& done) const {
  while (folds.size() > 1) {
    const Range first{folds.begin, folds.begin + folds.size() / 2};
    folds.begin = first.end;
    if (!are_done(first, done)) {
      MomentsData beside_first = moments_of_rows(*data_, rows_of(folds), read_, pool);
      beside_first.merge(others);
      halve(first, std::move(beside_first), pool, visit, done);
    }
    if (are_done(folds, done)) return;
    others.merge(moments_of_rows(*data_, rows_of(first), read_, pool));
  }
  visit(folds.begin, to_shared(std::move(others)));
}

void FoldMoments::each_fold(ThreadPool& pool, const Visit& visit,
                            const std::vector<bool>& done) const {
  if (!groups_.empty()) {
    return pool.run(std::ssize(parts_), [&](Index part, int /*worker*/) {
      const Range folds = piece(part, folds_per_part_, count_);
      if (!are_done(folds, done)) halve(folds, outside(part), pool, visit, done);
    });
  }
  pool.run(count_, [&](Index fold, int /*worker*/) {
    visit(fold, trains_.empty()
                    ? to_shared(moments_of_rows(*data_, folds_->train_rows(fold), read_, pool))
                    : trains_[fold]);
  });
}

}  // namespace gramfit::detail

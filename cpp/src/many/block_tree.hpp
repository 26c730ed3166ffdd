// The moments of any run of whole blocks of places, from a few merges.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "gramfit/plan.hpp"
#include "many/timeline.hpp"

namespace gramfit::detail {

/// A binary tree over the blocks, whose nodes are made when they are first needed. Their values do
/// not depend on which thread makes them. All weights are as of the place `now`.
class BlockTree {
 public:
  BlockTree(const Dataset& data, const Timeline& timeline, Index height, Precision precision,
            ThreadPool& pool)
      : data_(data), timeline_(timeline), height_(height), precision_(precision), pool_(pool) {}

  /// Adds any places of one window to `sums`, by reading their rows.
  void add_rows(MomentsData& sums, Range places, Index now) const;
  /// Of places that start and end with a block.
  [[nodiscard]] MomentsData of_blocks(Range places, Index now);

 private:
  /// As of its own last place. Its length is a power of two of blocks, and divides its start.
  const MomentsData& node(Range places);
  void add_node(MomentsData& sums, Range places, Index now);

  const Dataset& data_;
  const Timeline& timeline_;
  Index height_;
  Precision precision_;
  ThreadPool& pool_;
  std::mutex mutex_;
  /// By the sum of a node's start and end.
  std::unordered_map<Index, MomentsData> nodes_;
};

/// Multiplies every row's weight.
void reweight(MomentsData& sums, double factor);

}  // namespace gramfit::detail

#include "many/block_tree.hpp"

#include <cmath>
#include <numeric>

#include "moments/accumulate.hpp"

namespace gramfit::detail {

void reweight(MomentsData& sums, double factor) {
  if (factor == 1) return;
  for (ExtendedVector* products : {&sums.xx.cells, sums.xy.data(), &sums.yy}) {
    for (Index k = 0; k < products->size(); ++k) products->set(k, (*products)[k] * factor);
  }
  sums.weight = sums.weight * factor;
  sums.log_weight += static_cast<double>(sums.rows) * std::log(factor);
}

void BlockTree::add_rows(MomentsData& sums, Range places, Index now) const {
  if (places.size() <= kFewRows) {
    for (Index k = places.begin; k < places.end; ++k) {
      add_row(sums, data_, timeline_.row(k), std::exp2(-timeline_.age(k, now)), pool_);
    }
    return;
  }
  if (timeline_.is_in_order() && !timeline_.decays()) {
    return sums.merge(accumulate(data_, places, precision_, pool_));
  }
  Dataset part = timeline_.take(data_, places, pool_);
  const Range all{0, places.size()};
  Array weights;
  if (timeline_.decays()) {
    Array factors(all.size());
    timeline_.decay(places, now, factors.data());
    weights.resize(padded(all.size()));
    part.read_weights(all, weights.data());
    for (Index k = 0; k < all.size(); ++k) weights[k] *= factors[k];
    part = Dataset(part, column(weights.data(), all.size()));
  }
  sums.merge(accumulate(part, all, precision_, pool_));
}

const MomentsData& BlockTree::node(Range places) {
  const Index key = places.begin + places.end;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = nodes_.find(key); found != nodes_.end()) return found->second;
  }
  MomentsData sums(data_.features(), 1);
  if (places.size() == height_) {
    pool_.poll();
    add_rows(sums, places, places.end - 1);
  } else {
    // The later half first, since another thread is likely to be at work on the earlier.
    add_node(sums, {key / 2, places.end}, places.end - 1);
    add_node(sums, {places.begin, key / 2}, places.end - 1);
  }
  const std::scoped_lock lock(mutex_);
  return nodes_.try_emplace(key, std::move(sums)).first->second;
}

void BlockTree::add_node(MomentsData& sums, Range places, Index now) {
  if (!timeline_.decays()) return sums.merge(node(places));
  MomentsData aged = node(places);
  reweight(aged, std::exp2(-timeline_.age(places.end - 1, now)));
  sums.merge(aged);
}

MomentsData BlockTree::of_blocks(Range places, Index now) {
  MomentsData sums(data_.features(), 1);
  while (places.size() > 0) {
    Index length = height_;
    while (places.end % (2 * length) == 0 && 2 * length <= places.size()) length *= 2;
    add_node(sums, {places.end - length, places.end}, now);
    places.end -= length;
  }
  return sums;
}

}  // namespace gramfit::detail

// Reading rows into moments that are accurate enough for any later fit.
#include <algorithm>

#include "fit/checked_moments.hpp"
#include "gramfit/moments.hpp"
#include "moments/groups.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

MomentsReader::MomentsReader(const Execution& execution) : execution_(execution) {}
MomentsReader::~MomentsReader() = default;

Moments MomentsReader::read(const Data& data) {
  // Held here meanwhile, so that a pool that has been interrupted is not used again.
  auto pool = pool_ ? std::move(pool_) : std::make_unique<ThreadPool>(execution_);
  const Dataset dataset(data);
  Moments moments(accurate_moments(dataset, {0, dataset.rows()}, *pool));
  pool_ = std::move(pool);
  return moments;
}

std::vector<Moments> MomentsReader::read_groups(const Data& data,
                                                std::span<const std::int32_t> groups, Index count) {
  auto pool = pool_ ? std::move(pool_) : std::make_unique<ThreadPool>(execution_);
  const Dataset dataset(data);
  const auto outside = [&](std::int32_t group) { return group < 0 || group >= count; };
  if (std::ssize(groups) != dataset.rows() || std::ranges::any_of(groups, outside)) {
    refuse("give each of the ", dataset.rows(), " rows a group from 0 to ", count - 1);
  }
  const auto read = [&](const Dataset& part, Range rows) {
    return *accurate_moments(part, rows, *pool);
  };
  std::vector<Moments> moments;
  for (MomentsData& sums : moments_by_group(dataset, groups, count, read, *pool)) {
    moments.emplace_back(std::make_shared<MomentsData>(std::move(sums)));
  }
  pool_ = std::move(pool);
  return moments;
}

Moments Moments::from_data(const Data& data, const Execution& execution) {
  return MomentsReader(execution).read(data);
}

}  // namespace gramfit

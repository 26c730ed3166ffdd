// Reading rows into moments that are accurate enough for any later fit.
#include <algorithm>

#include "fit/precision.hpp"
#include "gramfit/moments.hpp"
#include "moments/groups.hpp"
#include "support/errors.hpp"

namespace gramfit {

MomentsReader::MomentsReader(const Execution& execution) : execution_(execution) {}
MomentsReader::~MomentsReader() = default;

Moments MomentsReader::read(const Data& data) {
  // Held here meanwhile, so that a pool that has been interrupted is not used again.
  auto pool = pool_ ? std::move(pool_) : std::make_unique<detail::ThreadPool>(execution_);
  const detail::Dataset dataset(data);
  Moments moments(detail::measure(dataset, {0, dataset.rows()}, {}, *pool).sums);
  pool_ = std::move(pool);
  return moments;
}

std::vector<Moments> MomentsReader::read_groups(const Data& data,
                                                std::span<const std::int32_t> groups, Index count) {
  auto pool = pool_ ? std::move(pool_) : std::make_unique<detail::ThreadPool>(execution_);
  const detail::Dataset dataset(data);
  const auto outside = [&](std::int32_t group) { return group < 0 || group >= count; };
  if (std::ssize(groups) != dataset.rows() || std::ranges::any_of(groups, outside)) {
    detail::refuse("give each of the ", dataset.rows(), " rows a group from 0 to ", count - 1);
  }
  const auto read = [&](const detail::Dataset& part, detail::Range rows) {
    return *detail::measure(part, rows, {}, *pool).sums;
  };
  std::vector<Moments> moments;
  for (detail::MomentsData& sums : detail::sums_by_group(dataset, groups, count, read, *pool)) {
    moments.emplace_back(std::make_shared<detail::MomentsData>(std::move(sums)));
  }
  pool_ = std::move(pool);
  return moments;
}

Moments Moments::from_data(const Data& data, const Execution& execution) {
  return MomentsReader(execution).read(data);
}

}  // namespace gramfit

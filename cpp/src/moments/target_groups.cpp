#include "moments/target_groups.hpp"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace gramfit::detail {
namespace {

/// For dense predictors.
Dataset with_targets(const Dataset& data, Range targets) {
  const auto block_of = [](const Matrix& matrix) { return matrix.dense()->blocks().front(); };
  Data part{*data.x().dense(), slice(block_of(data.y()), {0, data.rows()}, targets)};
  if (data.weights() != nullptr) part.weights = block_of(*data.weights());
  part.skip_zero_weight = data.skips_zero_weight();
  return Dataset(part);
}

bool is_one_block(const Matrix& matrix) {
  return matrix.dense() != nullptr && matrix.dense()->blocks().size() == 1;
}

}  // namespace

Gram by_target_groups(const Dataset& data, Range rows, std::span<const double> shift,
                      const TargetPass& pass, ThreadPool& pool) {
  constexpr Index kRowsPerThread = 4096;
  const Index p = data.features();
  const Index k = data.targets();
  // Each group reads X again, which so many targets outweigh.
  const Index most = std::max(std::clamp<Index>(2 * p, 256, 512), p / 2);
  const Index size = padded(ceil_div(k, ceil_div(k, most)));
  const Index groups = ceil_div(k, size);
  if (groups == 1 || data.x().dense() == nullptr || !is_one_block(data.y()) ||
      (data.weights() != nullptr && !is_one_block(*data.weights())))
    return pass(data, shift.data(), true);
  std::vector<Gram> parts(groups);
  const auto add_group = [&](Index group, int /*worker*/) {
    const Range targets = piece(group, size, k);
    std::vector<double> own(shift.begin(), shift.begin() + p);
    own.insert(own.end(), shift.begin() + p + targets.begin, shift.begin() + p + targets.end);
    parts[group] = pass(with_targets(data, targets), own.data(), group == 0);
  };
  if (pool.workers(rows.size() / kRowsPerThread) < pool.workers(groups)) {
    pool.run(groups, add_group);
  } else {
    for (Index group = 0; group < groups; ++group) add_group(group, 0);
  }
  Gram total = std::move(parts.front());
  for (Index group = 1; group < groups; ++group) {
    std::ranges::move(parts[group].others, std::back_inserter(total.others));
  }
  return total;
}

}  // namespace gramfit::detail

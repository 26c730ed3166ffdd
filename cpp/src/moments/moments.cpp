#include "gramfit/moments.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/dataset.hpp"
#include "moments/level_moments.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

namespace {

/// Calls `visit` on each vector of the sums, in a record's order.
template <class S, class Visit>
void each_vector(S& sums, const Visit& visit) {
  visit(sums.mean);
  visit(sums.xx.cells);
  for (auto& cross : sums.xy) visit(cross);
  visit(sums.yy);
}

void require_stored(bool holds, const char* fault) {
  if (!holds) refuse("the stored moments are inconsistent: ", fault);
}

/// Whether the cross-products satisfy the Cauchy-Schwarz inequality.
bool plausible(const MomentsData& sums) {
  const auto bounded = [](Extended cross, Extended a, Extended b) {
    return std::abs(cross.high) <= 1.001 * std::sqrt(a.high) * std::sqrt(b.high) ||
           (a.high >= 0 && b.high >= 0 && a.high * b.high == 0);
  };
  for (Index i = 0; i < sums.features(); ++i) {
    for (Index j = 0; j <= i; ++j) {
      if (!bounded(sums.xx(i, j), sums.xx(i, i), sums.xx(j, j))) return false;
    }
    for (Index t = 0; t < sums.targets(); ++t) {
      if (!bounded(sums.xy[t][i], sums.xx(i, i), sums.yy[t])) return false;
    }
  }
  return true;
}

MomentsData restore(const MomentsRecord& record) {
  const Index p = record.features;
  const Index k = record.targets;
  const Index size = std::ssize(record.high);
  const Index levels = record.levels;
  require_stored(levels >= 0 && levels < size && record.first_level >= 0 && record.first_level <= p,
                 "the levels do not lie among the columns");
  require_stored(p + levels > 0 && k > 0 && p == std::ssize(record.epsilon) &&
                     k < size / std::max<Index>(p, 1) &&
                     size == 1 + p + k + Symmetric::start(p) + k * p + k +
                                 (levels > 0 ? (levels + 1) * (p + k + 1) : 0) &&
                     size == std::ssize(record.low) &&
                     (record.target_epsilon.empty() || k == std::ssize(record.target_epsilon)),
                 "the number of values does not match the number of columns");
  for (Index i = 0; i < size; ++i) {
    require_stored(std::isfinite(record.high[i]) && std::isfinite(record.low[i]),
                   "a value is not finite");
    require_stored(std::abs(record.low[i]) <= 1e-15 * std::abs(record.high[i]),
                   "a low part is too large");
  }
  require_stored(std::isfinite(record.log_weight), "a value is not finite");
  const auto is_epsilon = [](double e) { return e >= 0 && e < 1; };
  require_stored(std::ranges::all_of(record.epsilon, is_epsilon) &&
                     std::ranges::all_of(record.target_epsilon, is_epsilon),
                 "an epsilon is not between 0 and 1");
  require_stored(
      record.rows >= 0 && record.high[0] >= 0 && (record.rows > 0) == (record.high[0] > 0),
      "the row count and the total weight disagree");
  MomentsData sums(p, k);
  sums.rows = record.rows;
  sums.weight = {record.high[0], record.low[0]};
  sums.log_weight = record.log_weight;
  sums.epsilon = record.epsilon;
  Index next = 1;
  each_vector(sums, [&](ExtendedVector& vector) {
    std::copy_n(&record.high[next], vector.size(), vector.high.begin());
    std::copy_n(&record.low[next], vector.size(), vector.low.begin());
    next += vector.size();
  });
  sums.target_epsilon = record.target_epsilon;
  for (Index t = std::ssize(record.target_epsilon); t < k; ++t) {  // a large one may be exact
    sums.target_epsilon.push_back(std::abs(sums.target_mean(t).high) >= kLarge
                                      ? kExact
                                      : std::numeric_limits<double>::epsilon());
  }
  require_stored(plausible(sums), "no data has these cross-products");
  return sums;
}

/// A column can be constant within each of two parts, with a difference between them whose square
/// underflows. It must not be taken for a constant.
void refuse_underflow(const MomentsData& first, const MomentsData& second,
                      const MomentsData& merged) {
  const Index p = merged.features();
  for (Index j = 0; j < merged.mean.size(); ++j) {
    const double squares = merged.squares(j).high;
    if (squares >= kSmallestSquare || first.mean.high[j] == second.mean.high[j]) continue;
    const Index column = j < p ? j : j - p;
    refuse_value(j < p ? BadValue::Argument::x : BadValue::Argument::y, -1, column,
                 "too close together to square in double precision", "Rescale them");
  }
}

}  // namespace

Moments::Moments(const MomentsRecord& record) {
  MomentsData sums = restore(record);
  if (record.levels == 0) {
    sums_ = std::make_shared<MomentsData>(std::move(sums));
    return;
  }
  LevelSums levels({record.first_level, record.first_level + record.levels}, sums);
  std::copy(record.high.end() - levels.table.size(), record.high.end(), levels.table.high.begin());
  std::copy(record.low.end() - levels.table.size(), record.low.end(), levels.table.low.begin());
  by_level_ = std::make_shared<LevelMoments>(std::move(sums), std::move(levels));
}

const std::shared_ptr<const MomentsData>& Moments::sums() const {
  return by_level_ ? by_level_->expanded() : sums_;
}

const MomentsData& Moments::rest() const { return by_level_ ? by_level_->rest : *sums_; }
Index Moments::features() const { return by_level_ ? by_level_->features() : sums_->features(); }
Index Moments::targets() const { return rest().targets(); }
Index Moments::rows() const { return rest().rows; }
double Moments::weight() const { return rest().weight.high; }

std::vector<double> Moments::means() const {
  return by_level_ ? by_level_->statistics(true).centre.rounded() : sums_->mean.rounded();
}

Moments Moments::select(std::span<const Index> features) const {
  if (features.empty()) refuse("select at least one feature");
  for (const Index j : features) {
    if (j < -1 || j >= this->features()) {
      refuse("there is no feature ", j, " among ", this->features());
    }
  }
  const auto count = static_cast<double>(features.size());
  require_memory(2 * count * count, text("The cross-products of ", count, " columns"),
                 "Use fewer columns");
  return Moments(std::make_shared<MomentsData>(sums()->select(features)));
}

MomentsRecord Moments::record(bool compact) const {
  const MomentsData& sums = compact ? rest() : *this->sums();
  MomentsRecord record{sums.features(), targets(),          sums.rows,         sums.log_weight,
                       sums.epsilon,    {sums.weight.high}, {sums.weight.low}, sums.target_epsilon};
  const auto append = [&](const ExtendedVector& vector) {
    record.high.insert(record.high.end(), vector.high.begin(), vector.high.end());
    record.low.insert(record.low.end(), vector.low.begin(), vector.low.end());
  };
  each_vector(sums, append);
  if (compact && by_level_) {
    record.first_level = by_level_->sums.features.begin;
    record.levels = by_level_->sums.levels();
    append(by_level_->sums.table);
  }
  return record;
}

Moments operator+(const Moments& first, const Moments& second) {
  if (first.features() != second.features() || first.targets() != second.targets()) {
    refuse("moments of ", first.features(), " features and ", first.targets(),
           " targets cannot merge with moments of ", second.features(), " and ", second.targets(),
           Remedy{"Give both the same columns"});
  }
  if (second.rows() == 0) return first;
  if (first.rows() == 0) return second;
  auto merged = std::make_shared<MomentsData>(*first.sums());
  merged->merge(*second.sums());
  refuse_underflow(*first.sums(), *second.sums(), *merged);
  return Moments(std::move(merged));
}

}  // namespace gramfit

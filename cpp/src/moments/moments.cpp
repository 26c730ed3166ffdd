#include "gramfit/moments.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fit/precision.hpp"
#include "gramfit/errors.hpp"
#include "moments/groups.hpp"
#include "support/text.hpp"

namespace gramfit {

using detail::Extended;
using detail::ExtendedVector;
using detail::MomentsData;
using detail::text;

namespace {

/// Calls `visit` on each vector of the sums, in a record's order.
template <class S, class Visit>
void each_vector(S& sums, const Visit& visit) {
  visit(sums.mean);
  visit(sums.xx.cells);
  for (auto& cross : sums.xy) visit(cross);
  visit(sums.yy);
}

void require(bool holds, const char* fault) {
  if (!holds) throw InvalidInput(text("the stored moments are inconsistent: ", fault));
}

/// Whether the cross-products could have come from data, as far as pairs of columns can tell.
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
  require(p > 0 && k > 0 && p == std::ssize(record.epsilon) && k < size / p &&
              size == 1 + p + k + detail::Symmetric::start(p) + k * p + k &&
              size == std::ssize(record.low),
          "the number of values does not match the number of columns");
  for (Index i = 0; i < size; ++i) {
    require(std::isfinite(record.high[i]) && std::isfinite(record.low[i]), "a value is not finite");
    require(std::abs(record.low[i]) <= 1e-15 * std::abs(record.high[i]), "a low part is too large");
  }
  require(std::isfinite(record.log_weight), "a value is not finite");
  require(std::ranges::all_of(record.epsilon, [](double e) { return e >= 0 && e < 1; }),
          "an epsilon is not between 0 and 1");
  require(record.rows >= 0 && record.high[0] >= 0 && (record.rows > 0) == (record.high[0] > 0),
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
  // A record does not say how its targets were rounded. A large one may be exact.
  for (Index t = 0; t < k; ++t) {
    const bool large = std::abs(sums.target_mean(t).high) >= detail::kLarge;
    sums.target_epsilon[t] = large ? detail::kExact : std::numeric_limits<double>::epsilon();
  }
  require(plausible(sums), "no data has these cross-products");
  return sums;
}

/// A column can be constant within each of two parts, and differ between them by too little to
/// square. It must not pass for constant.
void refuse_underflow(const MomentsData& first, const MomentsData& second,
                      const MomentsData& merged) {
  const Index p = merged.features();
  for (Index j = 0; j < merged.mean.size(); ++j) {
    const double squares = j < p ? merged.xx(j, j).high : merged.yy.high[j - p];
    if (squares >= detail::kSmallestSquare || first.mean.high[j] == second.mean.high[j]) continue;
    const Index column = j < p ? j : j - p;
    throw BadValue(text("the values of ", j < p ? "X" : "y", ", column ", column,
                        " differ by too little to square in double precision. Rescale them"),
                   j < p ? BadValue::Argument::x : BadValue::Argument::y, -1, column);
  }
}

}  // namespace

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
    throw InvalidInput(
        text("give each of the ", dataset.rows(), " rows a group from 0 to ", count - 1));
  }
  const auto read = [&](const detail::Dataset& part, detail::Range rows) {
    return *detail::measure(part, rows, {}, *pool).sums;
  };
  std::vector<Moments> moments;
  for (MomentsData& sums : detail::sums_by_group(dataset, groups, count, read, *pool)) {
    moments.emplace_back(std::make_shared<MomentsData>(std::move(sums)));
  }
  pool_ = std::move(pool);
  return moments;
}

Moments Moments::from_data(const Data& data, const Execution& execution) {
  return MomentsReader(execution).read(data);
}

Moments::Moments(const MomentsRecord& record)
    : sums_(std::make_shared<MomentsData>(restore(record))) {}

Index Moments::features() const { return sums_->features(); }
Index Moments::targets() const { return sums_->targets(); }
Index Moments::rows() const { return sums_->rows; }
double Moments::weight() const { return sums_->weight.high; }
std::vector<double> Moments::means() const { return sums_->mean.rounded(); }

Moments Moments::select(std::span<const Index> features) const {
  if (features.empty()) throw InvalidInput("select at least one feature");
  for (const Index j : features) {
    if (j < -1 || j >= sums_->features()) {
      throw InvalidInput(text("there is no feature ", j, " among ", sums_->features()));
    }
  }
  const auto count = static_cast<double>(features.size());
  detail::require_memory(2 * count * count, text("The cross-products of ", count, " columns"),
                         "Use fewer columns.");
  return Moments(std::make_shared<MomentsData>(sums_->select(features)));
}

MomentsRecord Moments::record() const {
  const MomentsData& sums = *sums_;
  MomentsRecord record{features(),   targets(),          sums.rows,        sums.log_weight,
                       sums.epsilon, {sums.weight.high}, {sums.weight.low}};
  each_vector(sums, [&](const ExtendedVector& vector) {
    record.high.insert(record.high.end(), vector.high.begin(), vector.high.end());
    record.low.insert(record.low.end(), vector.low.begin(), vector.low.end());
  });
  return record;
}

Moments operator+(const Moments& first, const Moments& second) {
  if (first.features() != second.features() || first.targets() != second.targets()) {
    throw InvalidInput(text("moments of ", first.features(), " features and ", first.targets(),
                            " targets cannot merge with moments of ", second.features(), " and ",
                            second.targets(), "; give both the same columns"));
  }
  if (second.rows() == 0) return first;
  if (first.rows() == 0) return second;
  auto merged = std::make_shared<MomentsData>(*first.sums());
  merged->merge(*second.sums());
  refuse_underflow(*first.sums(), *second.sums(), *merged);
  return Moments(std::move(merged));
}

}  // namespace gramfit

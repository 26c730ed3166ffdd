#include "effects/design.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/errors.hpp"

namespace gramfit::detail {

Design::Design(std::span<const FactorView> factors, const Dataset& data, ThreadPool& pool)
    : factors_(factors.begin(), factors.end()),
      order_(factors.size()),
      offsets_(factors.size()),
      observations_(data.rows()) {
  require(!factors.empty(), Subject{"factors"}, "is empty");
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater{}, [&](Index f) { return factors[f].levels; });
  std::rotate(order_.begin(), order_.begin() + 1, order_.end());
  constexpr Index kMostLevels = std::numeric_limits<std::int32_t>::max();
  Index total = 0;
  for (const Index f : order_) {
    require(std::ssize(factors[f].codes) == data.rows(), "factor ", f, " has ",
            factors[f].codes.size(), " codes, but X has ", data.rows(), " rows",
            Remedy{"Give one code for each row"});
    require(factors[f].levels > 0 && factors[f].levels <= kMostLevels - total, "factor ", f,
            " has ", factors[f].levels, " levels",
            Remedy{"Give each at least one, and all together at most "}, kMostLevels);
    offsets_[f] = total;
    total += factors[f].levels;
  }
  require_memory(16 * static_cast<double>(total), text("The effects of ", total, " levels"),
                 "Number each factor's levels from zero, without gaps");
  counts_.resize(total);
  if (data.weights() != nullptr) read_weights(data, pool);
  each_pass(this->factors(), rows(), pool, [&](Index f) { count(f); });
  leave_out_singletons(pool);

  if (data.weights() == nullptr) {
    masses_.assign(counts_.begin(), counts_.end());
    weight_ = static_cast<double>(observations_);
    return;
  }
  masses_.resize(total);
  each_pass(this->factors(), rows(), pool, [&](Index f) {
    for (Index i = 0; i < rows(); ++i) {
      if (weights_[i] > 0) masses_[level(f, i)] += weights_[i];
    }
  });
  weight_ = std::accumulate(masses_.begin(), masses_.begin() + levels_of(order_.front()).end, 0.0);
}

void Design::read_weights(const Dataset& data, ThreadPool& pool) {
  weights_.resize(padded(rows()));
  pool.split(rows(), kRowsForThreads,
             [&](Range some) { data.read_weights(some, &weights_[some.begin]); });
  observations_ = 0;
  bool valid = true;
  for (const double weight : weights_) {
    observations_ += weight > 0 ? 1 : 0;
    valid &= weight >= 0 && weight <= std::numeric_limits<double>::max();
  }
  if (!valid) data.refuse_bad_cells(pool);
  require_observations(observations_);
}

void Design::count(Index f) {
  const auto [codes, levels] = factors_[f];
  const double* weights = this->weights();
  Index* counts = &counts_[offsets_[f]];
  for (Index i = 0; i < std::ssize(codes); ++i) {
    if (weights != nullptr && weights[i] == 0) continue;
    if (codes[i] < 0 || codes[i] >= levels) {
      refuse("factor ", f, " holds the code ", codes[i], " at row ", i,
             Remedy{"Number its levels from 0 to "}, levels - 1);
    }
    ++counts[codes[i]];
  }
  if (f == largest()) sorted_ = std::ranges::is_sorted(codes);
}

void Design::leave_out_singletons(ThreadPool& pool) {
  struct Lone {
    Index level;
    Index factor;
  };
  std::vector<Lone> pending;
  for (Index f = 0; f < factors(); ++f) {
    for (Index l = levels_of(f).begin; l < levels_of(f).end; ++l) {
      if (counts_[l] == 1) pending.push_back({l, f});
    }
  }
  if (pending.empty()) return;
  if (weights_.empty()) weights_.assign(rows(), 1.0);
  // The exclusive or of a level's rows names the last one left, with no need for lists of them.
  std::vector<Index> last_row(levels());
  each_pass(factors(), rows(), pool, [&](Index f) {
    for (Index i = 0; i < rows(); ++i) {
      if (weights_[i] > 0) last_row[level(f, i)] ^= i;
    }
  });
  for (Index next = 0; next < std::ssize(pending); ++next) {
    const Lone lone = pending[next];
    if (counts_[lone.level] != 1) continue;
    const Index row = last_row[lone.level];
    singletons_.push_back({row, lone.factor});
    weights_[row] = 0;
    for (Index f = 0; f < factors(); ++f) {
      last_row[level(f, row)] ^= row;
      if (--counts_[level(f, row)] == 1) pending.push_back({level(f, row), f});
    }
  }
  observations_ -= std::ssize(singletons_);
}

Index Design::observed_levels(Index f) const {
  const auto first = counts_.begin() + offsets_[f];
  return factors_[f].levels - std::count(first, first + factors_[f].levels, 0);
}

}  // namespace gramfit::detail

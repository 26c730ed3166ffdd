#include "effects/cells.hpp"

#include <algorithm>

#include "kernels/levels.hpp"

namespace gramfit::detail {

Cells::Cells(const Design& design, ThreadPool& pool) : weights_(design.weights()), partial_(0, 0) {
  for (const Index f : design.order()) {
    offsets_.push_back(design.levels_of(f).begin);
    if (f != design.largest()) codes_.push_back(design.factor(f).codes.data());
  }
  inverse_masses_.resize(design.factor(design.largest()).levels);
  starts_.resize(groups() + 1);
  for (Index g = 0; g < groups(); ++g) {
    const double mass = design.masses()[levels() + g];
    inverse_masses_[g] = mass > 0 ? 1 / mass : 0;
    starts_[g + 1] = starts_[g] + design.counts()[levels() + g];
  }
  if (factors() == 0) return;

  double combinations = 1;
  for (const Index f : design.order()) combinations *= static_cast<double>(design.factor(f).levels);
  if (4 * combinations < static_cast<double>(design.rows())) {
    tabulate(design, static_cast<Index>(combinations));
  } else if (!design.is_sorted() || size() < design.rows()) {
    sort(design, pool);
  }
  for (Index f = 0; f < std::ssize(copied_codes_); ++f) codes_[f] = copied_codes_[f].data();
  if (!copied_codes_.empty()) weights_ = copied_weights_.empty() ? nullptr : copied_weights_.data();
  partial_ = PartialSums(size(), levels());
}

void Cells::tabulate(const Design& design, Index combinations) {
  const auto group_codes = design.factor(design.largest()).codes;
  Array totals(combinations);
  for (Index i = 0; i < design.rows(); ++i) {
    if (weight(i) == 0) continue;
    Index key = group_codes[i];
    for (Index f = 0; f < factors(); ++f) key = key * levels_of(f).size() + codes_[f][i];
    totals[key] += weight(i);
  }
  copied_codes_.resize(factors());
  for (Index key = 0; key < combinations; ++key) {
    Index rest = key;
    for (Index f = factors(); f-- > 0; rest /= levels_of(f).size()) {
      if (totals[key] == 0) continue;
      copied_codes_[f].push_back(static_cast<std::int32_t>(rest % levels_of(f).size()));
    }
    if (totals[key] > 0) copied_weights_.push_back(totals[key]);
    starts_[rest + 1] = std::ssize(copied_weights_);
  }
}

void Cells::sort(const Design& design, ThreadPool& pool) {
  const auto group_codes = design.factor(design.largest()).codes;
  const auto copy = [&](const auto* values, auto& sorted) {
    sorted.resize(size());
    std::vector<Index> next = starts_;
    for (Index i = 0; i < design.rows(); ++i) {
      if (weight(i) > 0) sorted[next[group_codes[i]]++] = values[i];
    }
  };
  const bool weighted =
      weights_ != nullptr && std::any_of(weights_, weights_ + design.rows(),
                                         [](double weight) { return weight != 0 && weight != 1; });
  copied_codes_.resize(factors());
  each_pass(factors() + (weighted ? 1 : 0), design.rows(), pool, [&](Index f) {
    f < factors() ? copy(codes_[f], copied_codes_[f]) : copy(weights_, copied_weights_);
  });
}

void Cells::pass(Index task, Index width, const double* effects, double* sums,
                 double* totals) const {
  const auto boundary = [&](Index t) -> Index {
    if (t == partial_.tasks()) return groups();
    return std::ranges::lower_bound(starts_, size() * t / partial_.tasks()) - starts_.begin();
  };
  const auto from = [width](auto* table, Index level) {
    return table != nullptr ? table + level * width : nullptr;
  };
  std::vector<FactorTables> tables(factors());
  for (Index f = 0; f < factors(); ++f) {
    tables[f] = {codes_[f], from(effects, offsets_[f]), from(sums, offsets_[f])};
  }
  const Index first = boundary(task);
  level_kernels().pass_groups({width, boundary(task + 1) - first, starts_.data() + first, weights_,
                               inverse_masses_.data() + first, tables.data(), factors(),
                               from(totals, first)});
}

void Cells::multiply(Index width, const double* effects, double* out, ThreadPool& pool) {
  partial_.run(width, out, pool,
               [&](Index task, double* sums) { pass(task, width, effects, sums, nullptr); });
}

void Cells::eliminate(Index width, double* sums, ThreadPool& pool) {
  if (factors() == 0) return;
  Array explained(levels() * width);
  partial_.run(width, explained.data(), pool, [&](Index task, double* own) {
    pass(task, width, nullptr, own, sums + levels() * width);
  });
  kernels().add_scaled(sums, -1, explained.data(), levels() * width);
}

void Cells::substitute(Index width, double* table, ThreadPool& pool) {
  if (factors() > 0) {
    return pool.run(partial_.tasks(), [&](Index task, int /*worker*/) {
      pass(task, width, table, nullptr, table + levels() * width);
    });
  }
  for (Index g = 0; g < groups(); ++g) {
    for (Index lane = 0; lane < width; ++lane) table[g * width + lane] *= inverse_masses_[g];
  }
}

}  // namespace gramfit::detail

// Some factors' indicators D, which are never formed, and the weights W of their rows.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/factors.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {

/// The levels of all factors are numbered in one sequence. The largest factor comes last, since it
/// is eliminated exactly, and the others come before it from large to small.
class Design {
 public:
  /// Refers to the factors' codes. Throws `InvalidInput` for a bad code or weight.
  Design(std::span<const FactorView> factors, const Dataset& data, ThreadPool& pool);

  [[nodiscard]] Index rows() const { return std::ssize(factors_[0].codes); }
  /// The rows of positive weight, less any singletons.
  [[nodiscard]] Index observations() const { return observations_; }
  [[nodiscard]] double weight() const { return weight_; }
  /// Zero for a row that is left out. Null if every row has weight one.
  [[nodiscard]] const double* weights() const {
    return weights_.empty() ? nullptr : weights_.data();
  }
  [[nodiscard]] bool is_observed(Index row) const { return weights_.empty() || weights_[row] > 0; }

  /// Factors keep the caller's numbers.
  [[nodiscard]] Index factors() const { return std::ssize(factors_); }
  [[nodiscard]] const FactorView& factor(Index f) const { return factors_[f]; }
  /// The factors in the order of their levels.
  [[nodiscard]] std::span<const Index> order() const { return order_; }
  [[nodiscard]] Index largest() const { return order_.back(); }
  /// Whether the largest factor's codes never decrease.
  [[nodiscard]] bool is_sorted() const { return sorted_; }

  [[nodiscard]] Index levels() const { return std::ssize(counts_); }
  [[nodiscard]] Range levels_of(Index f) const {
    return {offsets_[f], offsets_[f] + factors_[f].levels};
  }
  [[nodiscard]] Index level(Index f, Index row) const {
    return offsets_[f] + factors_[f].codes[row];
  }
  /// Of each level: its observations, and their total weight.
  [[nodiscard]] const std::vector<Index>& counts() const { return counts_; }
  [[nodiscard]] const Array& masses() const { return masses_; }
  /// How many of a factor's levels have an observation.
  [[nodiscard]] Index observed_levels(Index f) const;

  /// A row that is alone in one of its levels, and so is fitted exactly.
  struct Singleton {
    Index row;
    /// The factor in whose level it was alone, once the singletons before it were gone.
    Index factor;
  };
  [[nodiscard]] const std::vector<Singleton>& singletons() const { return singletons_; }

 private:
  void read_weights(const Dataset& data, ThreadPool& pool);
  void count(Index f);
  void leave_out_singletons(ThreadPool& pool);

  std::vector<FactorView> factors_;
  std::vector<Index> order_;
  std::vector<Index> offsets_;
  std::vector<Index> counts_;
  Array masses_;
  Array weights_;
  std::vector<Singleton> singletons_;
  Index observations_;
  double weight_ = 0;
  bool sorted_ = false;
};

/// One round of a hash.
inline std::uint64_t mixed(std::uint64_t bits) {
  bits *= 0x9E3779B97F4A7C15;
  return bits ^ (bits >> 32);
}

/// Below this many rows, a pass over them is not worth a second thread.
inline constexpr Index kRowsForThreads = 1 << 15;

/// Calls `body(k)` for each k below `count`, where each call makes a pass over so many rows.
template <class Body>
void each_pass(Index count, Index rows, ThreadPool& pool, const Body& body) {
  pool.split(count, rows < kRowsForThreads ? count : 1, [&](Range own) {
    for (Index k = own.begin; k < own.end; ++k) body(k);
  });
}

}  // namespace gramfit::detail

#include "linalg/echelon.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "support/memory.hpp"

namespace gramfit::detail {
namespace {

using Term = SparseEquations::Term;

constexpr std::uint64_t kPrime = (1ULL << 31) - 1;
/// The cost of a step on the heap, in multiplications.
constexpr double kHeapWork = 32;

/// A smaller number with the same residue, which is zero only if this is.
std::uint64_t folded(std::uint64_t value) { return (value & kPrime) + (value >> 31); }

std::uint64_t residue(std::int32_t value) { return value < 0 ? kPrime + value : value; }

/// By Fermat's little theorem.
std::uint64_t inverse(std::uint64_t value) {
  if (value == 1 || value == kPrime - 1) return value;
  std::uint64_t result = 1;
  for (std::uint64_t power = kPrime - 2; power > 0; power /= 2, value = value * value % kPrime) {
    if (power % 2 == 1) result = result * value % kPrime;
  }
  return result;
}

/// Structured Gaussian elimination: an order in which most unknowns each have an equation that
/// gives them from earlier ones. The few that are left free come first, and take all the fill.
class Peeling {
 public:
  Peeling(const SparseEquations& equations, Index unknowns)
      : equations_(equations),
        starts_(unknowns + 1),
        holders_(equations.terms.size()),
        degrees_(unknowns),
        open_(equations.size()),
        settled_(unknowns) {
    for (const Term& term : equations.terms) ++degrees_[term.unknown];
    std::partial_sum(degrees_.begin(), degrees_.end(), starts_.begin());
    starts_.back() = std::ssize(holders_);
    for (Index e = 0; e < equations.size(); ++e) {
      open_[e] = std::ssize(equations[e]);
      for (const Term& term : equations[e]) holders_[--starts_[term.unknown]] = e;
    }
    peel_lone_unknowns();
    const auto lone = std::ssize(pivots);
    peel_equations();
    std::reverse(pivots.begin(), pivots.begin() + lone);
    std::rotate(pivots.begin(), pivots.begin() + lone, pivots.end());
  }

  struct Pivot {
    std::int32_t unknown;
    Index equation;
  };
  /// In order.
  std::vector<Pivot> pivots;

 private:
  [[nodiscard]] std::span<const Index> equations_of(Index unknown) const {
    return std::span(holders_).subspan(starts_[unknown], starts_[unknown + 1] - starts_[unknown]);
  }

  /// An unknown that only one equation has can come last.
  void peel_lone_unknowns() {
    std::vector<std::int32_t> candidates(degrees_.size());
    std::iota(candidates.begin(), candidates.end(), 0);
    while (!candidates.empty()) {
      const std::int32_t unknown = candidates.back();
      candidates.pop_back();
      if (degrees_[unknown] != 1) continue;
      const auto own = equations_of(unknown);
      const Index e = *std::ranges::find_if(own, [&](Index each) { return open_[each] > 0; });
      pivots.push_back({unknown, e});
      open_[e] = 0;
      for (const Term& term : equations_[e]) {
        if (--degrees_[term.unknown] == 1) candidates.push_back(term.unknown);
      }
    }
  }

  /// An equation with one open unknown gives it. If none has, the shortest's commonest is freed.
  void peel_equations() {
    if (open_.empty()) return;
    std::vector<std::vector<Index>> by_length(std::ranges::max(open_) + 1);
    for (Index e = equations_.size() - 1; e >= 0; --e) by_length[open_[e]].push_back(e);
    const auto commonness = [&](const Term& term) {
      return settled_[term.unknown] ? 0 : degrees_[term.unknown];
    };
    for (Index length = 1; length < std::ssize(by_length);) {
      if (by_length[length].empty()) {
        ++length;
        continue;
      }
      const Index e = by_length[length].back();
      by_length[length].pop_back();
      if (open_[e] != length) continue;
      const std::int32_t unknown = std::ranges::max(equations_[e], {}, commonness).unknown;
      if (length == 1) pivots.push_back({unknown, e});
      settled_[unknown] = true;
      for (const Index each : equations_of(unknown)) {
        open_[each] = std::max<Index>(open_[each] - 1, 0);
        if (open_[each] > 0) by_length[open_[each]].push_back(each);
      }
      length = 1;
    }
  }

  const SparseEquations& equations_;
  /// The equations of each unknown.
  std::vector<Index> starts_;
  std::vector<Index> holders_;
  std::vector<Index> degrees_;
  /// How many of each equation's unknowns are not settled, or 0 once it is used.
  std::vector<Index> open_;
  std::vector<bool> settled_;
};

}  // namespace

Echelon::Echelon(const SparseEquations& first, Index unknowns, double most_work, ThreadPool& pool)
    : pool_(pool),
      most_work_(most_work),
      places_(unknowns, -1),
      row_of_(unknowns, -1),
      solution_(unknowns),
      sums_(unknowns) {
  const std::vector<Peeling::Pivot> pivots = Peeling(first, unknowns).pivots;
  auto next = static_cast<std::int32_t>(unknowns - std::ssize(pivots));
  for (const auto& pivot : pivots) places_[pivot.unknown] = next++;
  next = 0;
  for (std::int32_t& place : places_) place = place < 0 ? next++ : place;
  for (const auto& pivot : pivots) eliminate(first[pivot.equation]);
  draw_solution();
  for (Index e = 0; e < first.size(); ++e) add(first[e]);
}

void Echelon::add(Equation equation) {
  std::int64_t value = 0;
  for (const auto& [unknown, coefficient] : equation) {
    value += coefficient * static_cast<std::int64_t>(solution_[places_[unknown]]);
  }
  if (value % static_cast<std::int64_t>(kPrime) == 0 || gave_up()) return;
  pool_.poll();
  const double before = work_;
  if (eliminate(equation)) return;
  wasted_ += work_ - before;
  if (wasted_ > static_cast<double>(rows_.terms.size() + places_.size())) draw_solution();
}

inline void Echelon::accumulate(std::int32_t place, std::uint64_t value) {
  if (sums_[place] == 0) {
    heap_.push_back(place);
    std::ranges::push_heap(heap_);
  }
  sums_[place] = folded(sums_[place] + value);
}

Term Echelon::take_highest() {
  std::ranges::pop_heap(heap_);
  const std::int32_t place = heap_.back();
  heap_.pop_back();
  work_ += kHeapWork;
  return {place, static_cast<std::int32_t>(std::exchange(sums_[place], 0) % kPrime)};
}

bool Echelon::eliminate(Equation equation) {
  for (const Term& term : equation) accumulate(places_[term.unknown], residue(term.coefficient));
  while (!heap_.empty()) {
    const auto [place, coefficient] = take_highest();
    if (coefficient == 0) continue;
    const std::uint64_t factor = coefficient;
    if (row_of_[place] >= 0) {
      const Equation row = rows_[row_of_[place]];
      for (const Term& term : row) accumulate(term.unknown, factor * term.coefficient);
      work_ += static_cast<double>(row.size());
      continue;
    }
    const std::size_t needed = rows_.terms.size() + heap_.size();
    if (needed > rows_.terms.capacity() && !fits_in_memory(3 * static_cast<double>(needed))) {
      work_ = std::numeric_limits<double>::infinity();
    }
    const std::uint64_t scale = kPrime - inverse(factor);
    while (!heap_.empty()) {
      const auto [lower, value] = take_highest();
      if (value == 0) continue;
      rows_.terms.push_back({lower, static_cast<std::int32_t>(scale * value % kPrime)});
    }
    row_of_[place] = static_cast<std::int32_t>(rows_.size());
    rows_.finish_equation();
    return true;
  }
  return false;
}

void Echelon::draw_solution() {
  for (Index place = 0; place < std::ssize(solution_); ++place) {
    std::uint64_t value = row_of_[place] < 0 ? random_() : 0;
    for (const Term& term : row_of_[place] < 0 ? Equation() : rows_[row_of_[place]]) {
      value = folded(value + solution_[term.unknown] * term.coefficient);
    }
    solution_[place] = value % kPrime;
  }
  wasted_ = 0;
}

}  // namespace gramfit::detail

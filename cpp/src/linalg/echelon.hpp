// The exact rank of sparse equations, by Gaussian elimination modulo a large prime.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// Homogeneous equations with small integer coefficients, and no unknown twice in one.
struct SparseEquations {
  struct Term {
    std::int32_t unknown;
    std::int32_t coefficient;
  };

  [[nodiscard]] Index size() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::span<const Term> operator[](Index e) const {
    return std::span(terms).subspan(starts[e], starts[e + 1] - starts[e]);
  }
  void finish_equation() { starts.push_back(std::ssize(terms)); }

  std::vector<Index> starts = {0};
  std::vector<Term> terms;
};

/// Each independent equation is missed with a chance of about 2^-31.
class Echelon {
 public:
  using Equation = std::span<const SparseEquations::Term>;

  /// Takes the first equations, and orders the unknowns so that those cause little fill.
  Echelon(const SparseEquations& first, Index unknowns, double most_work, ThreadPool& pool);

  /// One that follows from the others usually costs no more than reading it.
  void add(Equation equation);

  [[nodiscard]] Index rank() const { return rows_.size(); }
  /// Whether it has run out of work or memory. It then ignores equations.
  [[nodiscard]] bool gave_up() const { return work_ > most_work_; }

 private:
  /// Makes a row of what the other rows leave of the equation, if they leave anything.
  bool eliminate(Equation equation);
  void accumulate(std::int32_t place, std::uint64_t value);
  /// Takes the highest place out of the equation in hand, with its coefficient.
  SparseEquations::Term take_highest();
  void draw_solution();

  ThreadPool& pool_;
  double most_work_;
  double work_ = 0;
  /// Spent on redundant equations since `solution_` was drawn.
  double wasted_ = 0;
  /// Of each unknown. The members below go by place.
  std::vector<std::int32_t> places_;
  /// A row gives the unknown at one place as a combination of those at lower places.
  SparseEquations rows_;
  std::vector<std::int32_t> row_of_;
  /// A random solution of the rows that there were then. Only what follows from those satisfies it.
  std::vector<std::uint64_t> solution_;
  std::mt19937_64 random_;
  /// The equation in hand, and a heap of the places at which it is not zero.
  std::vector<std::uint64_t> sums_;
  std::vector<std::int32_t> heap_;
};

}  // namespace gramfit::detail

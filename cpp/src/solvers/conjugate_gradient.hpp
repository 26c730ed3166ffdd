// Least squares and ridge by preconditioned conjugate gradients, and the search for dependent
// columns where there is no factorisation to show them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "penalty/kkt.hpp"
#include "problem/problem.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

/// The arguments must outlive it.
class ConjugateGradients {
 public:
  ConjugateGradients(const Problem& problem, const Options& options, ThreadPool& pool);
  ConjugateGradients(const ConjugateGradients&) = delete;
  ConjugateGradients& operator=(const ConjugateGradients&) = delete;
  ~ConjugateGradients();

  /// Finds which columns are collinear, or nearly so, among those whose ridge is too `weak`
  /// to count. If `will_solve`, the first target's solve starts meanwhile, where that costs little.
  LinearDependence find_dependence(std::vector<Index> weak, bool will_solve);

  /// For every target. Steps in the `collinear` columns are scaled to give the least norm. If it
  /// `may_give_up`, it returns none once the first of many has run out of iterations.
  std::vector<Solution> solve(std::span<const Index> collinear, double tol, bool may_give_up);

 private:
  struct Solves;

  const Problem& problem_;
  const Options& options_;
  ThreadPool& pool_;
  std::vector<Term> terms_;
  KktCheck kkt_;
  std::unique_ptr<Solves> solves_;
};

}  // namespace gramfit::detail

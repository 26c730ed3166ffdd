// The current iterate of a solver that updates all coefficients at once.
#pragma once

#include <span>
#include <utility>

#include "penalty/kkt.hpp"
#include "problem/problem.hpp"

namespace gramfit::detail {

struct Progress {
  /// At coefficients of zero.
  Progress(const KktCheck& kkt, Array cross)
      : kkt(kkt), coef(cross.size()), correlation(std::move(cross)) {}

  void update_accuracy(std::span<const Term> terms) {
    accuracy = kkt.error(terms, coef, correlation);
  }

  /// Also brings `accuracy` up to date.
  bool should_stop(std::span<const Term> terms, const Descent& descent) {
    update_accuracy(terms);
    return accuracy <= descent.tol || iterations >= descent.max_iter;
  }

  [[nodiscard]] Solution solution(const Problem& problem, Index target, std::span<const Term> terms,
                                  const Descent& descent) const {
    Solution result = problem.solution(target, coef);
    result.stop = accuracy <= descent.tol ? Stop::converged : Stop::max_iter;
    result.iterations = iterations;
    result.accuracy = accuracy;
    result.dual_gap = kkt.gap(terms, coef, correlation, result.rss);
    return result;
  }

  KktCheck kkt;
  Array coef;
  Array correlation;
  Index iterations = 0;
  double accuracy = 0;
};

}  // namespace gramfit::detail

// Where a descent over all columns at once stands.
#pragma once

#include <span>
#include <utility>

#include "descent/optimality.hpp"
#include "descent/view.hpp"

namespace gramfit::detail {

struct Progress {
  /// At coefficients of zero.
  Progress(const Optimality& optimality, Array cross)
      : optimality(optimality), coef(cross.size()), correlation(std::move(cross)) {}

  void measure(std::span<const Term> terms) {
    accuracy = optimality.error(terms, coef, correlation);
  }

  /// Also brings `accuracy` up to date.
  bool finished(std::span<const Term> terms, const Descent& descent) {
    measure(terms);
    return accuracy <= descent.tol || iterations >= descent.max_iter;
  }

  [[nodiscard]] Solution solution(const View& view, Index target, std::span<const Term> terms,
                                  const Descent& descent) const {
    Solution result = view.solution(target, coef);
    result.stop = accuracy <= descent.tol ? Stop::converged : Stop::max_iter;
    result.iterations = iterations;
    result.accuracy = accuracy;
    result.dual_gap = optimality.gap(terms, coef, correlation, result.rss);
    return result;
  }

  Optimality optimality;
  Array coef;
  Array correlation;
  Index iterations = 0;
  double accuracy = 0;
};

}  // namespace gramfit::detail

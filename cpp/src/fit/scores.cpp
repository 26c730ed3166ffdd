#include "fit/scores.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gramfit/metrics.hpp"
#include "penalty/penalty.hpp"
#include "problem/model_moments.hpp"
#include "problem/relations.hpp"

namespace gramfit::detail {
namespace {

bool has_constant_column(const Statistics& centred) {
  for (Index j = 0; j < centred.features(); ++j) {
    if (centred.constant[j] && centred.centre.high[j] != 0) return true;
  }
  return false;
}

/// Whether some adjacent columns add up to one in every row, as all the levels of a category do,
/// and shares, and B-splines. Most data is ruled out by its means, without being read.
bool has_partition_of_unity(const Problem& centred) {
  const Statistics& statistics = centred.statistics();
  const Index p = statistics.features();
  const Array& means = statistics.centre.high;
  Array products;  // of each column with a random combination
  double sum = 0;
  for (Range run{0, 0}; run.end < p;) {
    sum += means[run.end++];
    if (const double last = means[run.end - 1]; last < 0 || last > 1) {
      run.begin = run.end;
      sum = 0;
    }
    while (sum > 1 + 1e-7) sum -= means[run.begin++];
    if (sum < 1 - 1e-7) continue;
    if (products.empty()) {
      products = centred.correlation(Problem::kNoTarget, random_coefficients(statistics));
    }
    const double total = std::accumulate(&products[run.begin], products.data() + run.end, 0.0);
    if (std::abs(total) > 1e-6 * std::sqrt(statistics.weight)) continue;
    Array ones(p);
    std::fill_n(&ones[run.begin], run.size(), 1.0);
    const double squares = -dot(ones, centred.correlation(Problem::kNoTarget, ones));
    if (squares <= 1e-12 * statistics.weight) return true;
  }
  return false;
}

/// Least squares can afford to look for any combination that is constant.
bool spans_constant(const Fit& fit, const Statistics& centred, ThreadPool& pool) {
  const Solution& model = fit.targets.front();
  if (!fit.moments)
    return fit.solver == Solver::cholesky && fit.centred;  // the dual has looked for itself
  if (fit.solver == Solver::cholesky) {  // the residuals of such a fit have a mean of zero
    const double mean = solution_about(centred.centre, 0, ExtendedVector(model.coef)).intercept;
    if (centred.weight * mean * mean > 1e-10 * model.tss) return false;
  }
  const ModelMoments sums(*fit.moments->sums(), false);
  return sums.spans_constant(*sums.factor({}, pool));
}

}  // namespace

void centre_totals(Fit& fit, const Problem& centred, const Options& options, ThreadPool& pool) {
  const Statistics& statistics = centred.statistics();
  fit.centred = has_constant_column(statistics) || has_partition_of_unity(centred) ||
                (is_least_squares(options.penalty) && spans_constant(fit, statistics, pool));
  for (Index t = 0; fit.centred && t < statistics.targets(); ++t) {
    Solution& model = fit.targets[t];
    const bool exact = model.rss <= kLastDigit * kLastDigit * model.tss;
    model.tss = statistics.total_squares(t);
    if (model.tss == 0 && exact) model.rss = 0;
  }
}

void set_scores(Fit& fit, bool fit_intercept) {
  for (Solution& model : fit.targets) {
    if (fit_intercept && model.tss == 0) model.rss = 0;  // what is left is the target's rounding
    model.r2 = 1 - (model.tss > 0 ? model.rss / model.tss : model.rss > 0 ? 1 : 0);
    const bool known = model.rank != Solution::kUnknownRank;
    model.adjusted_r2 = adjusted_r2(model.r2, fit.rows - (fit.centred ? 1 : 0),
                                    known ? fit.rows - model.rank - (fit_intercept ? 1 : 0) : 0);
  }
}

}  // namespace gramfit::detail

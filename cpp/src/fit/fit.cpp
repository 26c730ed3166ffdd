#include "gramfit/fit.hpp"

#include "fit/plan.hpp"
#include "fit/solve.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit {

Fit fit(const Data& data, const Options& options, const Execution& execution) {
  detail::ThreadPool pool(execution);
  const detail::Dataset dataset = detail::arranged(data, options, detail::Job::fit);
  validate(options, dataset.features());
  return detail::solve(dataset, options, pool);
}

Fit fit(const Moments& moments, const Options& options, const Execution& execution) {
  detail::ThreadPool pool(execution);
  validate(options, moments.features());
  return detail::solve(moments.sums(), options, pool);
}

Fit fit_passes(const ChunkSource& source, const Options& options, const Execution& execution) {
  detail::ThreadPool pool(execution);
  return detail::solve(source, options, pool);
}

Line fit_line(const DenseView& x, const DenseView& y, const Execution& execution) {
  if (x.cols != 1 || y.cols != 1) detail::refuse("fit_line takes one column of x and one of y");
  const Solution line = fit({x, y}, {.solver = Solver::summation}, execution).targets.front();
  if (line.rank == 0) {
    detail::refuse("all x are equal, so the slope is undefined",
                   detail::Remedy{"Give at least two different x"});
  }
  return {line.coef.front(), line.intercept, line.r2};
}

}  // namespace gramfit

#include "selection/leave_one_out.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "moments/accumulate.hpp"
#include "selection/fold_fitter.hpp"
#include "selection/leave_one_out_routes.hpp"
#include "selection/ridge_pencil.hpp"
#include "solvers/dual.hpp"

namespace gramfit::detail {
namespace {

/// Counts a row by fitting all the others, at the alphas in the given places.
void refit_without(const LeaveOneOut& job, Index row, std::span<const Index> places,
                   std::span<const double> alphas, std::vector<ErrorSums>& errors) {
  const Dataset& data = job.data;
  const Index n = data.rows();
  const Index p = data.features();
  Array weights(padded(n));
  data.read_weights({0, n}, weights.data());
  const double weight = std::exchange(weights[row], 0);
  const Dataset others(data, column(weights.data(), n));
  ExtendedVector cells(padded(p) + padded(data.targets()) + kPadding);
  data.x().read_rows({row, row + 1}, {0, p}, cells.high.data(), 0);
  data.y().read_rows({row, row + 1}, {0, data.targets()}, &cells.high[p], 0);
  data.each_remainder({row, row + 1},
                      [&](Index /*i*/, Index j, double low) { cells.low[j] = low; });

  Options options = job.options;
  options.penalty.alpha = std::ranges::min(alphas);
  std::optional<FoldFitter> fitter;
  std::optional<Dual> dual;
  if (job.sums != nullptr) {
    std::vector<double> wanted;
    for (const Index k : places) wanted.push_back(alphas[k]);
    fitter.emplace(
        std::make_shared<MomentsData>(accumulate(others, {0, n}, Precision::extended, job.pool)),
        Precision::extended, options, wanted, job.pool);
  } else {
    dual.emplace(others, options, Precision::extended, job.pool);
  }
  for (const Index k : places) {
    job.pool.poll();
    options.penalty.alpha = alphas[k];
    const Fit fit = (dual ? dual->solve(alphas[k]) : fitter->fit(options)).answer;
    Array own;
    for (const Solution& model : fit.targets) {
      const Extended fitted =
          dot(ExtendedVector(model.coef), cells) + model.intercept + model.correction;
      own.push_back((cells[p + std::ssize(own)] - fitted).high / job.unit);
    }
    add_row(errors[k], row, weight, own);
  }
}

}  // namespace

Attempt<std::vector<ErrorSums>> leave_one_out(const LeaveOneOut& job,
                                              std::span<const double> alphas) {
  std::vector<ErrorSums> errors(alphas.size());
  for (const AlphaRun& run : runs_of(alphas)) {
    RowErrors some = (job.sums != nullptr ? errors_of_tall : errors_of_wide)(job, run.alphas);
    if (!some) return {};
    for (Index k = 0; ErrorSums& each : *some) errors[run.places[k++]] = std::move(each);
  }
  std::map<Index, std::vector<Index>> refits;
  for (Index k = 0; k < std::ssize(errors); ++k) {
    for (const Index row : errors[k].high_leverage) refits[row].push_back(k);
  }
  for (const auto& [row, places] : refits) refit_without(job, row, places, alphas, errors);
  return {std::move(errors), 0};
}

}  // namespace gramfit::detail

#include <algorithm>
#include <atomic>
#include <cmath>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "support/memory.hpp"
#include "support/text.hpp"

namespace gramfit {

using detail::Range;

void predict(const MatrixView& x, std::span<const double> coef, std::span<const double> intercept,
             std::span<double> out, const Execution& execution) {
  const Index p = x.cols();
  const Index k = std::ssize(intercept);
  if (p == 0 || k == 0 || std::ssize(coef) != k * p) {
    throw InvalidInput(detail::text("X has ", p, " columns, but the model has ",
                                    std::ssize(coef) / std::max<Index>(k, 1), " coefficients"));
  }
  if (std::ssize(out) != x.rows() * k) {
    throw InvalidInput(detail::text("out holds ", out.size(), " values, but needs ", x.rows() * k));
  }
  detail::Team team(execution);
  const auto matrix = detail::Matrix::of(x);
  std::atomic<bool> suspect = false;
  // Nothing is read twice, so tasks need not fit in cache, and longer ones stream faster.
  const Index rows_per_task =
      std::max(matrix->rows_per_task(), std::min<Index>(x.rows() / 16, 32768));
  team.split(x.rows(), matrix->sparse() ? rows_per_task : std::min(rows_per_task, 8 + 65536 / k),
             [&](Range rows) {
               // The kernel gives a line for each target, which is `out`'s layout only for one.
               const Index n = rows.size();
               detail::Array scratch(k > 1 ? k * n : 0);
               double* lines = k > 1 ? scratch.data() : out.data() + rows.begin;
               for (Index t = 0; t < k; ++t) std::fill_n(lines + t * n, n, intercept[t]);
               matrix->multiply(rows, {0, p}, nullptr, {coef.data(), p, k}, {lines, n, k});
               if (!std::isfinite(detail::kernels().dot(lines, lines, n))) suspect = true;
               for (Index i = 0; i < n && k > 1; ++i) {
                 for (Index t = 0; t < k; ++t) out[(rows.begin + i) * k + t] = lines[t * n + i];
               }
             });
  if (suspect) detail::refuse_bad_cells(*matrix, BadValue::Argument::x, nullptr, team);
}

std::vector<double> predict(const MatrixView& x, const Solution& model,
                            const Execution& execution) {
  std::vector<double> out(x.rows());
  predict(x, model.coef, {&model.intercept, 1}, out, execution);
  return out;
}

}  // namespace gramfit

// Predicting each row by its group's fit.
#include <algorithm>
#include <cmath>

#include "many/ordinary.hpp"
#include "moments/groups.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

Results<double> predict_groups(const MatrixView& x, std::span<const std::int32_t> groups,
                               const GroupPredictor& model, const Execution& execution) {
  constexpr Index kHeight = 256;
  constexpr Index kBlocksPerTask = 64;
  const Index p = x.cols();
  const Index count = std::ssize(model.intercept);
  const Index share = Equation::size(p);
  require(std::ssize(model.coef) == count * p &&
              std::ssize(model.equations) == std::ssize(model.special) * share,
          Subject{"X"}, "has ", p, " columns, but the model has ",
          std::ssize(model.coef) / std::max<Index>(count, 1));
  require_groups(groups, x.rows(), count);
  ThreadPool pool(execution);
  const auto matrix = Matrix::of(x);
  Results<double> out;
  out.resize(x.rows());
  pool.split(x.rows(), kBlocksPerTask * kHeight, [&](Range task) {
    VectorBuffer cells(p, std::min(kHeight, task.size()));
    ExtendedVector exact(p);
    for (Index first = task.begin; first < task.end; first += kHeight) {
      const Range rows{first, std::min(first + kHeight, task.end)};
      matrix->read_columns(rows, {0, p}, nullptr, cells[0], cells.stride());
      for (Index i = rows.begin; i < rows.end; ++i) {
        const Index g = groups[i];
        out[i] = kUnknown;
        if (g < 0) continue;
        double sum = 0;
        for (Index j = 0; j < p; ++j) {
          const double cell = cells[j][i - first];
          if (!std::isfinite(cell)) {
            refuse_value(BadValue::Argument::x, i, j, std::isnan(cell) ? "NaN" : "infinity",
                         "Replace it or drop the row");
          }
          sum += cell * model.coef[j * count + g];
        }
        out[i] = sum + model.intercept[g];
        const auto found = std::ranges::lower_bound(model.special, g);
        if (found == model.special.end() || *found != g) continue;
        read_row(*matrix, i, exact);
        out[i] = Equation(model.equations.subspan((found - model.special.begin()) * share, share))(
            exact);
      }
    }
  });
  return out;
}

}  // namespace gramfit

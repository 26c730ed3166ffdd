#include <algorithm>
#include <atomic>
#include <cmath>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "support/errors.hpp"
#include "support/extended.hpp"

namespace gramfit {
namespace detail {
namespace {

/// The cells that are multiplied in double-double at a time, which stay in cache.
constexpr Index kTileRows = 256;
constexpr Index kTileCols = 32;

void check_shapes(const MatrixView& x, const Predictor& model, std::span<double> out) {
  const Index p = x.cols();
  const Index k = std::ssize(model.intercept);
  if (p == 0 || k == 0 || std::ssize(model.coef) != k * p) {
    detail::refuse(detail::Subject{"X"}, "has ", p, " columns, but the model has ",
                   std::ssize(model.coef) / std::max<Index>(k, 1), " coefficients");
  }
  if (!model.correction.empty() && std::ssize(model.correction) != k) {
    detail::refuse("the model has ", k, " intercepts, but ", model.correction.size(),
                   " corrections");
  }
  if (std::ssize(out) != x.rows() * k) {
    detail::refuse(detail::Subject{"out"}, "holds ", out.size(), " values, but needs ",
                   x.rows() * k);
  }
}

/// The cells in double-double, as a padded vector for each column.
ExtendedVector read_exactly(const Matrix& matrix, Range rows, Range cols) {
  const Index stride = padded(rows.size());
  ExtendedVector cells(cols.size() * stride);
  matrix.read_columns(rows, cols, nullptr, cells.high.data(), stride);
  matrix.each_remainder(rows, cols, [&](Index i, Index j, double remainder) {
    cells.low[j * stride + i] = remainder;
  });
  return cells;
}

/// The predictions in double-double, as a padded vector for each target.
ExtendedVector predict_exactly(const Matrix& x, Range rows, const Predictor& model) {
  const Index p = x.cols();
  const Index k = std::ssize(model.intercept);
  const Index stride = padded(rows.size());
  ExtendedVector sums(k * stride);
  std::vector<Range> integers;
  const auto multiply = [&](Range cols) {
    x.multiply(rows, cols, nullptr, {model.coef.data(), p, k}, {sums.high.data(), stride, k});
  };
  if (const MatrixView* dense = x.dense()) {
    for (std::size_t b = 0; b < dense->blocks().size(); ++b) {
      const Range cols{dense->offsets()[b], dense->offsets()[b] + dense->blocks()[b].cols};
      is_long_integer(dense->blocks()[b].element) ? integers.push_back(cols) : multiply(cols);
    }
  } else {
    multiply({0, p});
  }
  for (const Range block : integers) {
    for (Index first = block.begin; first < block.end; first += kTileCols) {
      const Range cols{first, std::min(first + kTileCols, block.end)};
      const ExtendedVector cells = read_exactly(x, rows, cols);
      for (Index t = 0; t < k; ++t) {
        for (Index j = 0; j < cols.size(); ++j) {
          sums.add(t * stride, rows.size(), model.coef[t * p + first + j], cells.from(j * stride));
        }
      }
    }
  }
  const Array ones(rows.size(), 1);
  for (Index t = 0; t < k; ++t) {
    const double correction = model.correction.empty() ? 0 : model.correction[t];
    sums.add(t * stride, rows.size(), Extended::sum(model.intercept[t], correction),
             {ones.data(), nullptr});
  }
  return sums;
}

/// Writes a vector for each target: its predictions, or if `y` is given its residuals.
void write_exactly(const Matrix& x, const Matrix* y, Range rows, const Predictor& model,
                   double* vectors) {
  const Index k = std::ssize(model.intercept);
  for (Index first = rows.begin; first < rows.end; first += kTileRows) {
    const Range tile{first, std::min(first + kTileRows, rows.end)};
    ExtendedVector values = predict_exactly(x, tile, model);
    if (y != nullptr) {
      ExtendedVector observed = read_exactly(*y, tile, {0, k});
      observed.add(-1.0, values);
      values = std::move(observed);
    }
    for (Index t = 0; t < k; ++t) {
      std::copy_n(&values.high[t * padded(tile.size())], tile.size(),
                  vectors + t * rows.size() + (first - rows.begin));
    }
  }
}

void evaluate(const MatrixView& view, const Matrix* y, const Predictor& model,
              std::span<double> out, const Execution& execution) {
  const Index p = view.cols();
  const Index k = std::ssize(model.intercept);
  ThreadPool pool(execution);
  const auto x = Matrix::of(view);
  std::atomic<bool> suspect = false;
  const auto write = [&](Range rows) {
    // The kernel gives a vector for each target, which is `out`'s layout only for one.
    const Index n = rows.size();
    Array scratch(k > 1 ? k * n : 0);
    double* vectors = k > 1 ? scratch.data() : out.data() + rows.begin;
    if (y != nullptr || x->has_integers_beyond(kLargeBits, rows)) {
      write_exactly(*x, y, rows, model, vectors);
    } else {
      for (Index t = 0; t < k; ++t) std::fill_n(vectors + t * n, n, model.intercept[t]);
      x->multiply(rows, {0, p}, nullptr, {model.coef.data(), p, k}, {vectors, n, k});
    }
    if (!std::isfinite(kernels().dot(vectors, vectors, y != nullptr ? k * n : n))) suspect = true;
    for (Index i = 0; i < n && k > 1; ++i) {
      for (Index t = 0; t < k; ++t) out[(rows.begin + i) * k + t] = vectors[t * n + i];
    }
  };
  // Nothing is read twice, so tasks need not fit in cache, and longer ones stream faster.
  const Index rows_per_task = std::max(x->rows_per_task(), std::min<Index>(x->rows() / 16, 32768));
  pool.split(x->rows(), x->sparse() ? rows_per_task : std::min(rows_per_task, 8 + 65536 / k),
             write);
  if (!suspect) return;
  refuse_bad_cells(*x, BadValue::Argument::x, nullptr, pool);
  if (y != nullptr) refuse_bad_cells(*y, BadValue::Argument::y, nullptr, pool);
}

}  // namespace
}  // namespace detail

void predict(const MatrixView& x, const Predictor& model, std::span<double> out,
             const Execution& execution) {
  detail::check_shapes(x, model, out);
  detail::evaluate(x, nullptr, model, out, execution);
}

void residuals(const MatrixView& x, const DenseView& y, const Predictor& model,
               std::span<double> out, const Execution& execution) {
  detail::check_shapes(x, model, out);
  if (y.rows != x.rows() || y.cols != std::ssize(model.intercept)) {
    detail::refuse(detail::Subject{"y"}, "is ", y.rows, " x ", y.cols, ", but the predictions are ",
                   x.rows(), " x ", model.intercept.size(),
                   detail::Remedy{"Give one value for each"});
  }
  const detail::DenseMatrix observed(y);
  detail::evaluate(x, &observed, model, out, execution);
}

void predict(const MatrixView& x, std::span<const double> coef, std::span<const double> intercept,
             std::span<double> out, const Execution& execution) {
  predict(x, Predictor{coef, intercept}, out, execution);
}

std::vector<double> predict(const MatrixView& x, const Solution& model,
                            const Execution& execution) {
  std::vector<double> out(x.rows());
  predict(x, Predictor{model.coef, {&model.intercept, 1}, {&model.correction, 1}}, out, execution);
  return out;
}

}  // namespace gramfit

// Data whose right answers are known without the library.
#pragma once

#include <array>
#include <cstdint>
#include <gramfit/gramfit.hpp>
#include <numeric>
#include <random>
#include <vector>

#include "testing.hpp"

namespace testing {

using gramfit::Index;

// Six rows, small enough to solve in fractions.
using Six = std::array<double, 6>;
inline constexpr Six kA{1, 2, 3, 4, 5, 6};
inline constexpr Six kB{2, -1, 0, 3, 1, -2};
inline constexpr Six kY{1, 3, 2, 5, 4, 9};
inline constexpr Six kWithoutLast{1, 1, 1, 1, 1, 0};
inline constexpr double kSlope = 46.0 / 35;

template <class T = double>
std::array<T, 6> rescaled(const Six& values, double factor, double offset = 0) {
  std::array<T, 6> result{};
  for (int i = 0; i < 6; ++i) result[i] = static_cast<T>(values[i] * factor + offset);
  return result;
}

/// `kY` on the given columns.
template <class... Columns>
gramfit::Data y_on(const Columns&... columns) {
  return {gramfit::MatrixView(std::vector{gramfit::column(columns)...}), gramfit::column(kY)};
}

inline gramfit::Solution solve(const gramfit::Data& data, const gramfit::Options& options = {},
                               const gramfit::Execution& execution = {}) {
  return gramfit::fit(data, options, execution).targets.at(0);
}

/// Small whole numbers, which every cell type holds exactly. Rows come in identical pairs with
/// opposite residuals, so least squares gives exactly `coef` and `kIntercept`.
struct Problem {
  static constexpr double kIntercept = 7;

  /// Column 1 is column 0 plus `gap` times its own values, unless `gap` is 1. A small power of two
  /// keeps everything exact and makes the problem ill-conditioned.
  Problem(Index rows, Index cols, double gap = 1)
      : rows(rows), cols(cols), x(rows * cols), y(rows), coef(cols) {
    std::minstd_rand random(static_cast<std::uint32_t>(rows + cols));
    const auto draw = [&](unsigned count) { return static_cast<double>(random() % count); };
    for (Index j = 0; j < cols; ++j) coef[j] = j < 2 ? 3 : draw(9) - 4;
    for (Index i = 0; i < rows; i += 2) {
      double* row = &x[i * cols];
      for (Index j = 0; j < cols; ++j) row[j] = draw(128);
      if (gap != 1) row[1] = row[0] + gap * row[1];
      const double fitted = std::inner_product(coef.begin(), coef.end(), row, kIntercept);
      const double residual = i + 1 < rows ? draw(256) : 0;
      y[i] = fitted + residual;
      rss += 2 * residual * residual;
      if (i + 1 == rows) break;
      std::copy_n(row, cols, row + cols);
      y[i + 1] = fitted - residual;
    }
  }

  [[nodiscard]] gramfit::Data part(Index first, Index count) const {
    return {gramfit::row_major(&x[first * cols], count, cols), gramfit::column(&y[first], count)};
  }
  [[nodiscard]] gramfit::Data data() const { return part(0, rows); }

  /// y less the model's predictions.
  [[nodiscard]] Values residuals(const Values& b, double intercept) const {
    Values result(rows);
    for (Index i = 0; i < rows; ++i) {
      result[i] = y[i] - std::inner_product(b.begin(), b.end(), &x[i * cols], intercept);
    }
    return result;
  }

  /// X' r, which the optimality conditions of every penalty constrain.
  [[nodiscard]] Values correlations(const Values& b, double intercept) const {
    const Values r = residuals(b, intercept);
    const double mean = std::accumulate(r.begin(), r.end(), 0.0) / static_cast<double>(rows);
    Values result(cols);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) result[j] += x[i * cols + j] * (r[i] - mean);
    }
    return result;
  }

  friend std::ostream& operator<<(std::ostream& out, const Problem& problem) {
    return out << problem.rows << " x " << problem.cols;
  }

  Index rows;
  Index cols;
  /// Row-major.
  Values x;
  Values y;
  Values coef;
  double rss = 0;
};

inline constexpr double kTinyGap = 0x1p-24;

}  // namespace testing

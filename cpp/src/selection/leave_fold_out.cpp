// A fold's errors when it is left out are inverse(I - H) r, where r holds its residuals, and H is
// its block of the hat matrix.
#include "selection/leave_fold_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/pencil.hpp"
#include "penalty/penalty.hpp"
#include "selection/ridge_pencil.hpp"
#include "support/attempt.hpp"

namespace gramfit::detail {
namespace {

/// Up to this many folds, a fit for each costs little.
constexpr Index kFewFolds = 10;
/// Each of these may cost two digits: the range of a run, and the least eigenvalue of I - H.
constexpr double kWidestRun = 1e4;
constexpr double kLeastEigenvalue = 1e-2;

/// The fits to all the rows, for a run of alphas.
struct WholeFits {
  const ModelMoments& sums;
  const RidgePencil& pencil;
  /// What the intercept adds to H, before the weights.
  double of_mean;
  std::vector<Bidiagonal> factors = {};
  /// For each alpha, each target's coefficients on the coordinates.
  std::vector<VectorBuffer> coefs = {};
};

/// Whether moments in double leave the fit's residuals enough digits.
bool is_resolved(const WholeFits& whole, const Bidiagonal& factor) {
  for (Index t = 0; t < whole.sums->targets(); ++t) {
    const Solution model =
        whole.sums.solution(t, whole.pencil.solve(factor, whole.sums->xy[t].high));
    const double terms = whole.sums->squared_terms(model.coef) + model.tss;
    if (!is_accepted(cancellation_error(terms, model.rss))) return false;
  }
  return true;
}

/// Sets a run's errors for a fold, given as its own data. False if they would not be accurate.
bool score(const WholeFits& whole, const Dataset& test, std::span<const Index> places,
           FoldErrors& result, ThreadPool& pool) {
  using enum Combination::Use;
  const auto combine = pencil_kernels().combine;
  const Index m = test.rows();
  const Index length = padded(m);
  Array roots(length);
  test.read_weights({0, m}, roots.data());
  result.weight = std::accumulate(roots.begin(), roots.end(), 0.0);
  const Index counted = length - std::ranges::count(roots, 0.0);
  if (counted == 0 || counted == whole.sums->rows) return false;
  for (double& each : roots) each = std::sqrt(each);
  const auto read = [&](const Matrix& matrix, Index first) {
    const ExtendedVector& mean = whole.sums->mean;
    VectorBuffer columns(matrix.cols(), m);
    matrix.read_columns({0, m}, {0, matrix.cols()}, &mean.high[first], columns[0],
                        columns.stride());
    kernels().transform(columns.out(), length, {.per_vector = &mean.low[first]},
                        {roots.data(), 0, 1}, true);
    return columns;
  };
  const VectorBuffer y = read(test.y(), test.features());
  const VectorBuffer& basis = whole.pencil.basis();
  VectorBuffer z(basis.count(), m);
  combine({basis[0], basis.stride(), 1, read(test.x(), 0).vectors(), z.out(), assign, length});

  VectorBuffer solved = z;
  const Index alphas = std::ssize(result.errors) / y.count();
  for (Index k = 0; k < std::ssize(places); ++k) {
    pool.poll();
    Cholesky rest(m);
    for (Index i = 0; i < m; ++i) {
      kernels().add_scaled(rest.row(i), -whole.of_mean * roots[i], roots.data(), m);
      rest.row(i)[i] += 1;
    }
    whole.factors[k].solve(z.vectors(), m, solved.out());
    combine({z[0], 1, z.stride(), solved.vectors(), rest.vectors(), subtract, length});
    if (!rest.factor(kLeastEigenvalue, pool) || rest.least_eigenvalue() < kLeastEigenvalue)
      return false;
    VectorBuffer errors = y;
    const VectorBuffer& coefs = whole.coefs[k];
    combine({coefs[0], coefs.stride(), 1, z.vectors(), errors.out(), subtract, length});
    for (Index t = 0; t < y.count(); ++t) {
      rest.solve(errors[t]);
      result.errors[t * alphas + places[k]] =
          kernels().dot(errors[t], errors[t], m) / result.weight;
    }
  }
  return true;
}

}  // namespace

std::vector<FoldErrors> leave_folds_out(const Dataset& data, const FoldMoments& folds,
                                        Precision precision, const Options& options,
                                        std::span<const double> alphas, ThreadPool& pool) {
  const Index p = data.features();
  const auto is_small = [&](Index rows) {
    return rows <= p && rows * rows <= 40 * p + 2 * p * p / std::ssize(alphas);
  };
  const Penalty& penalty = options.penalty;
  // A fold that is standardised has a penalty of its own.
  if (penalty.kind != Penalty::Kind::ridge || penalty.standardize || is_bounded(penalty) ||
      std::ranges::min(alphas) == 0 || folds.count() <= kFewFolds ||
      !is_small(data.rows() / folds.count()))
    return {};
  const ModelMoments sums(*folds.total(), options.fit_intercept);
  std::vector result(folds.count(),
                     FoldErrors{0, std::vector<double>(data.targets() * alphas.size())});
  for (const AlphaRun& run : runs_of(alphas, kWidestRun)) {
    const auto pencil = RidgePencil::of(sums, Precision::extended, penalty, run.alphas, 0, pool);
    if (!pencil) return {};
    WholeFits whole{sums, *pencil, options.fit_intercept ? 1 / sums->weight.high : 0};
    for (const double alpha : run.alphas) {
      const Bidiagonal& factor = whole.factors.emplace_back(pencil->at(alpha));
      if (precision == Precision::standard && !is_resolved(whole, factor)) return {};
      VectorBuffer& coefs = whole.coefs.emplace_back(pencil->cross());
      for (Index t = 0; t < coefs.count(); ++t) factor.solve(coefs[t]);
      pool.poll();
    }
    pool.run(folds.count(), [&](Index fold, int /*worker*/) {
      FoldErrors& own = result[fold];
      if (own.errors.empty()) return;
      const std::vector<Index> rows = folds.test_rows(fold);
      if (rows.empty() || !is_small(std::ssize(rows) / 2) ||
          !score(whole, data.take(rows, pool), run.places, own, pool))
        own.errors.clear();
    });
  }
  return result;
}

}  // namespace gramfit::detail

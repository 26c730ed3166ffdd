#include "selection/ridge_pencil.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace gramfit::detail {
namespace {

/// The columns that take part, and at least one.
std::vector<Index> columns_of(const System& system) {
  std::vector<Index> columns;
  for (Index j = 0; j < system.products.size; ++j) {
    if (!system.constant[j]) columns.push_back(j);
  }
  return columns.empty() ? std::vector<Index>{0} : columns;
}

/// Those columns' rows of inverse(L), where L L' is the system.
std::optional<VectorBuffer> whitening(const ModelMoments& sums, Precision precision, System system,
                                      double jitter, ThreadPool& pool) {
  const Index p = sums->features();
  for (Index j = 0; j < p; ++j) system.ridge[j] += jitter * sums->xx(j, j).high;
  const auto factor = precision == Precision::standard
                          ? Factor::in_double(system, pool, kLeastSearchEigenvalue)
                          : Factor::of(system, pool);
  if (!factor || (jitter == 0 && !factor->collinear().empty())) return std::nullopt;
  const std::vector<Index> columns = columns_of(system);
  VectorBuffer inverse(std::ssize(columns), p);
  pool.split(inverse.count(), 1 + 300'000 / (p * p), [&](Range rows) {
    for (Index k = rows.begin; k < rows.end && !system.constant[columns[k]]; ++k)
      std::ranges::copy(factor->remainder(columns[k]).combination.high, inverse[k]);
  });
  // The jitter may dominate a direction only if the data has nothing there.
  for (Index k = 0; k < inverse.count() && precision == Precision::extended; ++k) {
    const std::span row(inverse[k], p);
    if (jitter * sums->squared_terms(row) < 1e-4) continue;
    const ExtendedVector direction(row);
    if (dot(direction, sums->xx * direction).high > 1e-6) return std::nullopt;
  }
  return inverse;
}

}  // namespace

std::vector<AlphaRun> runs_of(std::span<const double> alphas, double widest) {
  std::vector<Index> order(alphas.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index k) { return alphas[k]; });
  std::vector<AlphaRun> runs;
  for (const Index k : order) {
    if (alphas[k] == 0) continue;
    if (runs.empty() || alphas[k] / 1.001 > widest * runs.back().alphas.front())
      runs.emplace_back();
    runs.back().alphas.push_back(alphas[k]);
    runs.back().places.push_back(k);
  }
  return runs;
}

Cholesky whitened_ridge(VectorBuffer rows, std::span<const double> ridge, ThreadPool& pool) {
  const Index count = rows.count();
  Array roots(padded(std::ssize(ridge)));
  std::ranges::transform(ridge, roots.begin(), [](double each) { return std::sqrt(each); });
  kernels().transform(rows.out(), std::ssize(roots), {}, {roots.data(), 0, 1}, false);
  Cholesky product(count);
  pool.split(count, count < 150 ? count : 48, [&](Range band) {
    Index length = 0;  // beyond which the band is zero
    for (Index k = band.begin; k < band.end; ++k) {
      Index end = std::ssize(ridge);
      while (end > length && rows[k][end - 1] == 0) --end;
      length = end;
    }
    const Vectors below{rows[band.begin], rows.stride(), count - band.begin};
    const MutableVectors out{product.row(band.begin) + band.begin, product.vectors().stride,
                             below.count};
    kernels().multiply({below, {below.high, below.stride, band.size()}, padded(length), out});
  });
  return product;
}

std::optional<RidgePencil> RidgePencil::of(const ModelMoments& sums, Precision precision,
                                           Penalty penalty, std::span<const double> alphas,
                                           double jitter, ThreadPool& pool) {
  penalty.alpha = middle_of(alphas);
  const System system = sums.system(penalty);
  std::optional<VectorBuffer> inverse = whitening(sums, precision, system, jitter, pool);
  if (!inverse) return std::nullopt;
  Cholesky matrix = whitened_ridge(*inverse, system.ridge, pool);
  return RidgePencil(sums, penalty.alpha, std::move(*inverse), std::move(matrix), pool);
}

RidgePencil::RidgePencil(const ModelMoments& sums, double middle, VectorBuffer whitening,
                         Cholesky penalty, ThreadPool& pool)
    : middle_(middle),
      basis_(std::move(whitening)),
      form_(std::move(penalty), pool),
      cross_(sums->targets(), size()) {
  const Index p = sums->features();
  form_.rotate(basis_.out(), p, pool);
  pool.split(sums->targets(), 96, [&](Range some) {
    VectorBuffer xy(some.size(), p);
    for (Index t = 0; t < some.size(); ++t) std::ranges::copy(sums->xy[some.begin + t].high, xy[t]);
    kernels().multiply({xy.vectors(),
                        basis_.vectors(),
                        padded(p),
                        {cross_[some.begin], cross_.stride(), some.size()}});
  });
}

ExtendedVector RidgePencil::solve(const Bidiagonal& factor, const Array& right) const {
  const Index p = std::ssize(right);
  Array coordinates(size());
  for (Index k = 0; k < size(); ++k) coordinates[k] = kernels().dot(basis_[k], right.data(), p);
  factor.solve(coordinates.data());
  ExtendedVector x(p);
  for (Index k = 0; k < size(); ++k)
    kernels().add_scaled(x.high.data(), coordinates[k], basis_[k], p);
  return x;
}

VectorBuffer RidgePencil::shrinkage(std::span<const double> alphas) const {
  VectorBuffer kept(std::ssize(alphas), size());
  for (Index j = 0; const double eigenvalue : form_.eigenvalues()) {
    // A component that rounding hides from T may still be there.
    const double of_penalty = std::clamp(eigenvalue, 0.0, 1 - 1e-15);
    const double of_data = 1 - of_penalty;
    for (Index k = 0; k < kept.count(); ++k)
      kept[k][j] = of_data / (of_data + alphas[k] / middle_ * of_penalty);
    ++j;
  }
  return kept;
}

}  // namespace gramfit::detail

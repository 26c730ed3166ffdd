#include "selection/ridge_pencil.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace gramfit::detail {
namespace {

/// One decomposition serves alphas within this factor of each other.
constexpr double kWidestRange = 1e12;

/// The rows of inverse(L), where L L' is the system. Constant columns are zero.
std::optional<VectorBuffer> whitening(const ModelMoments& sums, Precision precision, System system,
                                      ThreadPool& pool) {
  const Index p = sums->features();
  // The rows are multiplied in double, which could not follow a larger inverse.
  constexpr double kJitter = 1e-24;
  for (Index j = 0; j < p; ++j) system.ridge[j] += kJitter * sums->xx(j, j).high;
  const auto factor = precision == Precision::standard
                          ? Factor::in_double(system, pool, kLeastSearchEigenvalue)
                          : Factor::of(system, pool);
  if (!factor) return std::nullopt;
  VectorBuffer inverse(p, p);
  pool.split(p, 1 + 1'000'000 / (p * p), [&](Range rows) {
    for (Index k = rows.begin; k < rows.end; ++k) {
      if (!system.constant[k]) std::ranges::copy(factor->remainder(k).combination.high, inverse[k]);
    }
  });
  // The jitter may dominate a direction only if the data has nothing there.
  for (Index k = 0; k < p && precision == Precision::extended; ++k) {
    const std::span row(inverse[k], p);
    if (kJitter * sums->squared_terms(row) < 1e-4) continue;
    const ExtendedVector direction(row);
    if (dot(direction, sums->xx * direction).high > 1e-6) return std::nullopt;
  }
  return inverse;
}

/// L diag(ridge) L', for a lower triangle L.
Cholesky whitened(VectorBuffer lower, std::span<const double> ridge, ThreadPool& pool) {
  const Index p = lower.count();
  Array roots(padded(p));
  std::ranges::transform(ridge, roots.begin(), [](double each) { return std::sqrt(each); });
  kernels().transform(lower.out(), padded(p), {}, {roots.data(), 0, 1}, false);
  Cholesky product(p);
  pool.split(p, p < 200 ? p : 48, [&](Range cols) {
    const Vectors below{lower[cols.begin], lower.stride(), p - cols.begin};
    kernels().multiply(
        {below,
         {below.high, below.stride, cols.size()},
         padded(cols.end),
         {product.row(cols.begin) + cols.begin, product.vectors().stride, below.count}});
  });
  return product;
}

}  // namespace

std::vector<AlphaRun> runs_of(std::span<const double> alphas) {
  std::vector<Index> order(alphas.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index k) { return alphas[k]; });
  std::vector<AlphaRun> runs;
  for (const Index k : order) {
    if (alphas[k] == 0) continue;
    if (runs.empty() || alphas[k] / 1.001 > kWidestRange * runs.back().alphas.front())
      runs.emplace_back();
    runs.back().alphas.push_back(alphas[k]);
    runs.back().places.push_back(k);
  }
  return runs;
}

std::optional<RidgePencil> RidgePencil::of(const ModelMoments& sums, Precision precision,
                                           Penalty penalty, std::span<const double> alphas,
                                           ThreadPool& pool) {
  penalty.alpha = std::sqrt(alphas.front()) * std::sqrt(alphas.back());
  const System system = sums.system(penalty);
  std::optional<VectorBuffer> inverse = whitening(sums, precision, system, pool);
  if (!inverse) return std::nullopt;
  Cholesky matrix = whitened(*inverse, system.ridge, pool);
  return RidgePencil(sums, penalty.alpha, std::move(*inverse), std::move(matrix), pool);
}

RidgePencil::RidgePencil(const ModelMoments& sums, double middle, VectorBuffer whitening,
                         Cholesky penalty, ThreadPool& pool)
    : middle_(middle),
      basis_(std::move(whitening)),
      form_(std::move(penalty), pool),
      cross_(sums->targets(), size()) {
  const Index p = size();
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

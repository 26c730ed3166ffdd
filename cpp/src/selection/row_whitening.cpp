// With L L' = Z Z' + alpha, W is inverse(L) with the intercept and the border projected out. Each
// border column's penalty is a row of its own, below.
#include "selection/row_whitening.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/pencil.hpp"

namespace gramfit::detail {
namespace {

/// Makes the first `free` vectors orthonormal, or zero where they depend on earlier ones, and the
/// rest orthogonal to them. Vector v is zero beyond `length + v`.
void orthogonalise(std::vector<ExtendedVector>& vectors, Index free, Index length,
                   ThreadPool& pool) {
  Array wholes;
  for (Index v = 0; v < free; ++v) wholes.push_back(dot(vectors[v].high, vectors[v].high));
  for (Index v = 0; v < free; ++v) {
    const Extended squares = dot(vectors[v], vectors[v]);
    const bool is_penalised = vectors[v].high[length + v] != 0;
    ExtendedVector unit(vectors[v].size());
    if (is_penalised || squares.high > 1e-18 * wholes[v]) unit.add(1.0 / sqrt(squares), vectors[v]);
    vectors[v] = unit;
    pool.split(std::ssize(vectors) - v - 1, ceil_div(10'000, length), [&](Range later) {
      for (Index u = v + 1 + later.begin; u < v + 1 + later.end; ++u) {
        const Extended along = dot(unit.from(0), vectors[u].from(0), length + v + 1);
        vectors[u].add(0, length + v + 1, -along, unit.from(0));
      }
    });
    pool.poll();
  }
}

}  // namespace

std::optional<RowWhitening> whiten_rows(Dual& dual, double alpha, const LeaveOneOut& job) {
  const Index n = job.data.rows();
  System system{dual.products(), std::vector(n, alpha), std::vector<double>(n), {}};
  for (Index i = 0; i < n; ++i) system.constant.push_back(dual.profile().weights[i] == 0);
  const auto factor = Factor::extended(system, job.pool);
  if (factor->rank() < dual.profile().rows) return std::nullopt;

  std::vector<ExtendedVector> columns;
  if (job.options.fit_intercept) columns.push_back(dual.columns().root_weights());
  const Index first_border = std::ssize(columns);
  for (const Index j : dual.border()) columns.push_back(dual.columns().feature(j));
  const Index free = std::ssize(columns);
  for (Index t = 0; t < job.data.targets(); ++t) columns.push_back(dual.columns().target(t));

  const Index size = n + free;
  RowWhitening result{VectorBuffer(size, ceil_div(n, kBlockRows) * kBlockRows),
                      VectorBuffer(job.data.targets(), size), Array(n)};
  VectorBuffer& basis = result.basis;
  std::vector images(columns.size(), ExtendedVector(size));
  job.pool.split(n, 16, [&](Range rows) {
    for (Index k = rows.begin; k < rows.end; ++k) {
      if (system.constant[k]) continue;
      const ExtendedVector row = factor->remainder(k).combination;
      std::ranges::copy(row.high, basis[k]);
      for (Index v = 0; v < std::ssize(columns); ++v) images[v].set(k, dot(row, columns[v]));
    }
  });
  for (Index k = 0; k < n; ++k) {
    for (Index i = 0; i <= k; ++i) result.lengths[i] += basis[k][i] * basis[k][i];
  }
  for (double& each : result.lengths) each = std::sqrt(each);
  for (Index v = first_border; v < free; ++v)
    images[v].set(n + v, sqrt(Extended(dual.penalty_weight(dual.border()[v - first_border]))));
  orthogonalise(images, free, n, job.pool);

  VectorBuffer units(free, size);
  for (Index v = 0; v < std::ssize(images); ++v)
    std::ranges::copy(images[v].high, v < free ? units[v] : result.targets[v - free]);
  job.pool.split(n, kBlockRows, [&](Range cols) {
    VectorBuffer along(free, kBlockRows);
    const MutableVectors own{basis[0] + cols.begin, basis.stride(), size};
    pencil_kernels().combine({units[0], units.stride(), 1, {own.high, own.stride, n}, along.out()});
    pencil_kernels().combine(
        {units[0], 1, units.stride(), along.vectors(), own, Combination::Use::subtract});
  });
  return result;
}

}  // namespace gramfit::detail

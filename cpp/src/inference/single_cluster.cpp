// Let Z be a cluster's rows in weighted orthonormal coordinates. The combinations that are zero
// outside the cluster are the eigenvectors of Z'Z with eigenvalue 1.
#include <algorithm>
#include <array>
#include <cmath>

#include "inference/clusters.hpp"
#include "linalg/cholesky.hpp"
#include "support/random.hpp"

namespace gramfit::detail {
namespace {

/// Writes the coordinates of a block of rows, times the roots of their weights.
void write_coordinates(const RegressionRows& rows, Range block, const MutableVectors& out) {
  Array roots(padded(block.size()));
  rows.write(block, out, roots.data(), nullptr);
  kernels().sqrt_weights(roots.data(), nullptr, std::ssize(roots));
  kernels().transform(out, std::ssize(roots), {}, {roots.data(), 0, 1}, false);
}

/// The projection of a random vector on the eigenspace of eigenvalue 1, for a matrix with no larger
/// eigenvalue. Empty if 1 is not an eigenvalue.
Array unit_eigenvector(const Cholesky& products, Index seed, ThreadPool& pool) {
  const Index size = products.size();
  Cholesky shifted(size);
  double shift = 1 - kFullLeverage;
  do {  // rounding may have put an eigenvalue above one
    shift *= 10;
    for (Index i = 0; i < size; ++i) {
      std::transform(products.row(i), products.row(i) + i + 1, shifted.row(i), std::negate{});
      shifted.row(i)[i] += 1 + shift;
    }
  } while (!shifted.factor(shift / 2, pool) && shift < 1);
  // Inverse iteration: each step multiplies an eigenvector by shift / (1 + shift - eigenvalue).
  Array vector = random_vector(size, seed);
  for (int step = 0; step < 8; ++step) {
    shifted.solve(vector.data());
    for (double& value : vector) value *= shift;
    if (dot(vector, vector) < 1e-16) return {};
  }
  return vector;
}

/// Adds Z'Z, for some of the rows.
void add_products(const RegressionRows& all, std::span<const Index> rows, Cholesky& products,
                  ThreadPool& pool) {
  VectorBuffer z(all.dimension, kBlockRows);
  const Vectors vectors = z.vectors();
  for (Index b = 0; b * kBlockRows < std::ssize(rows); ++b, pool.poll()) {
    const Range own = piece(b, kBlockRows, std::ssize(rows));
    write_coordinates(all.take(rows.subspan(own.begin, own.size())), {0, own.size()}, z.out());
    kernels().multiply({vectors, vectors, padded(own.size()), products.vectors(), true});
  }
}

/// For more rows than coordinates.
Array from_columns(const RegressionRows& all, std::span<const Index> rows, ThreadPool& pool) {
  Cholesky products(all.dimension);
  add_products(all, rows, products, pool);
  return unit_eigenvector(products, rows.front(), pool);
}

/// For few rows, Z Z' is the smaller, and Z' turns its eigenvectors into those of Z'Z.
Array from_rows(const RegressionRows& all, std::span<const Index> rows, ThreadPool& pool) {
  const Index dimension = all.dimension;
  const RegressionRows own_rows = all.take(rows);
  const Index count = std::ssize(rows);
  VectorBuffer block(dimension, std::min(count, kBlockRows));
  VectorBuffer z(count, dimension);
  for (Index b = 0; b * kBlockRows < count; ++b) {
    const Range own = piece(b, kBlockRows, count);
    write_coordinates(own_rows, own, block.out());
    kernels().pack({block[0], Element::f64, own.size(), dimension, 1, block.stride()}, nullptr,
                   z[own.begin], z.stride());
  }
  Cholesky products(count);
  const Vectors vectors = z.vectors();
  kernels().multiply({vectors, vectors, padded(dimension), products.vectors(), true});
  const Array left_vector = unit_eigenvector(products, rows.front(), pool);
  Array vector(left_vector.empty() ? 0 : dimension);
  for (Index i = 0; i < std::ssize(left_vector); ++i) {
    kernels().add_scaled(vector.data(), left_vector[i], z[i], dimension);
  }
  return vector;
}

/// Whether the even clusters' rows in a sample determine every coefficient, and the odd ones' too.
/// Then no cluster is needed, since each lies outside one of those halves.
bool halves_suffice(const RowSample& sample, ThreadPool& pool) {
  constexpr double kLeast = 1e3 * (1 - kFullLeverage);
  std::array<bool, 2> suffices = {};
  pool.run(2, [&](Index half, int /*worker*/) {
    std::vector<Index> rows;
    for (Index i = 0; i < sample.rows.count; ++i) {
      if (sample.clusters.codes[i] % 2 == half) rows.push_back(i);
    }
    Cholesky products(sample.rows.dimension);
    add_products(sample.rows, rows, products, pool);
    for (Index l = 0; l < products.size(); ++l) products.row(l)[l] -= kLeast;
    suffices[half] = products.factor(kLeast, pool);
  });
  return suffices[0] && suffices[1];
}

}  // namespace

std::vector<Array> single_cluster_directions(const RegressionRows& rows, const Clusters& clusters,
                                             std::span<const double> leverages, ThreadPool& pool) {
  // A cluster's leverage is trace(Z'Z). These add up to the dimension, so few can reach 1.
  if (std::ranges::max(leverages) < kFullLeverage) return {};
  if (RowSample::is_worthwhile(rows) && halves_suffice(RowSample(rows, clusters), pool)) return {};
  std::vector<std::vector<Index>> members;
  std::vector<Index> places(clusters.count, -1);
  for (Index g = 0; g < clusters.count; ++g) {
    if (leverages[g] < kFullLeverage) continue;
    places[g] = std::ssize(members);
    members.emplace_back();
  }
  for (Index i = 0; i < rows.count; ++i) {
    const std::int32_t code = clusters.codes[i];
    if (code >= 0 && places[code] >= 0) members[places[code]].push_back(i);
  }
  std::vector<Array> found(members.size());
  pool.run(std::ssize(members), [&](Index c, int /*worker*/) {
    const auto find = std::ssize(members[c]) > rows.dimension ? from_columns : from_rows;
    const Array vector = find(rows, members[c], pool);
    found[c].resize(vector.size());
    if (!vector.empty()) add_scaled(found[c], 1 / std::sqrt(dot(vector, vector)), vector);
  });
  std::erase_if(found, [](const Array& vector) { return vector.empty(); });
  return found;
}

}  // namespace gramfit::detail

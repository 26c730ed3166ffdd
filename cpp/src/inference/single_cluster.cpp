// Let Z be a cluster's rows in weighted orthonormal coordinates. The combinations that are zero
// outside the cluster are the eigenvectors of Z'Z with eigenvalue 1.
#include <algorithm>
#include <cmath>

#include "inference/clusters.hpp"
#include "linalg/cholesky.hpp"
#include "support/random.hpp"

namespace gramfit::detail {
namespace {

/// Writes the coordinates of a block of rows, times the roots of their weights.
void write_coordinates(const Regression& model, const Dataset& data, std::span<const Index> rows,
                       const MutableVectors& out, ThreadPool& pool) {
  RowBlock block(data.take(rows, pool), {0, std::ssize(rows)}, *model.sums, model.basis.cancels());
  model.coordinates(block, out);
  for (double& weight : block.weights) weight = std::sqrt(weight);
  kernels().transform(out, block.length, {}, {block.weights.data(), 0, 1}, false);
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

/// For more rows than coordinates.
Array from_columns(const Regression& model, const Dataset& data, std::span<const Index> rows,
                   ThreadPool& pool) {
  const Index dimension = model.dimension();
  VectorBuffer z(dimension, kBlockRows);
  Cholesky products(dimension);
  for (Index b = 0; b * kBlockRows < std::ssize(rows); ++b) {
    const Range own = piece(b, kBlockRows, std::ssize(rows));
    write_coordinates(model, data, rows.subspan(own.begin, own.size()), z.out(), pool);
    const Vectors vectors = z.vectors();
    kernels().multiply({vectors, vectors, padded(own.size()), products.vectors(), true});
    pool.poll();
  }
  return unit_eigenvector(products, rows.front(), pool);
}

/// For few rows, Z Z' is the smaller, and Z' turns its eigenvectors into those of Z'Z.
Array from_rows(const Regression& model, const Dataset& data, std::span<const Index> rows,
                ThreadPool& pool) {
  const Index dimension = model.dimension();
  const Index count = std::ssize(rows);
  VectorBuffer block(dimension, std::min(count, kBlockRows));
  VectorBuffer z(count, dimension);
  for (Index b = 0; b * kBlockRows < count; ++b) {
    const Range own = piece(b, kBlockRows, count);
    write_coordinates(model, data, rows.subspan(own.begin, own.size()), block.out(), pool);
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

}  // namespace

std::vector<ExtendedVector> single_cluster_directions(const Regression& model, const Dataset& data,
                                                      std::span<const Index> groups,
                                                      std::span<const double> leverages,
                                                      ThreadPool& pool) {
  // A cluster's leverage is trace(Z'Z). These add up to the dimension, so few can reach 1.
  std::vector<std::vector<Index>> members;
  std::vector<Index> places(leverages.size(), -1);
  for (Index g = 0; g < std::ssize(leverages); ++g) {
    if (leverages[g] < kFullLeverage) continue;
    places[g] = std::ssize(members);
    members.emplace_back();
  }
  if (members.empty()) return {};
  each_observation(data, [&](Index i) {
    if (places[groups[i]] >= 0) members[places[groups[i]]].push_back(i);
  });
  std::vector<ExtendedVector> found(members.size());
  pool.run(std::ssize(members), [&](Index c, int /*worker*/) {
    const auto find = std::ssize(members[c]) > model.dimension() ? from_columns : from_rows;
    const Array vector = find(model, data, members[c], pool);
    found[c] = ExtendedVector(std::ssize(vector));
    if (!vector.empty()) add_scaled(found[c].high, 1 / std::sqrt(dot(vector, vector)), vector);
  });
  std::erase_if(found, [](const ExtendedVector& vector) { return vector.size() == 0; });
  return found;
}

}  // namespace gramfit::detail

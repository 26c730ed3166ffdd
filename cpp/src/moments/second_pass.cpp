#include "moments/second_pass.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/vector_buffer.hpp"

namespace gramfit::detail {
namespace {

/// A combination z of the columns of [X y], and its exact moments.
struct Direction {
  Direction(const Array& of_features, Index targets)
      : factors(of_features), products(std::ssize(of_features) + targets) {}

  void add(Extended multiple, const Direction& other) {
    factors.add(multiple, other.factors);
    products.add(multiple, other.products);
    mean += multiple * other.mean;
  }

  ExtendedVector factors;
  /// The target that it adds to those, or -1.
  Index target = -1;
  /// With the columns of [X y], about the means. For a residual, its target's holds that with z.
  ExtendedVector products;
  Extended mean;
};

/// For some rows and one direction: the weighted products of z - mean with each column of [X y],
/// and then with ones.
class RowProducts {
 public:
  RowProducts(const Dataset& data, Index height)
      : data_(data), cells_(data.features() + data.targets(), height), weights_(padded(height)) {}

  void read(Range rows) {
    const Index p = data_.features();
    length_ = rows.size();
    data_.x().read_columns(rows, {0, p}, nullptr, cells_[0], cells_.stride());
    data_.y().read_columns(rows, {0, data_.targets()}, nullptr, cells_[p], cells_.stride());
    data_.read_weights(rows, weights_.data());
    for (Index i = 0; i < length_ && data_.skips_zero_weight(); ++i) {
      for (Index j = 0; weights_[i] == 0 && j < cells_.count(); ++j) cells_[j][i] = 0;
    }
  }

  void add(const Direction& direction, ExtendedVector& sums) const {
    const Index p = data_.features();
    ExtendedVector z(length_);
    std::ranges::fill(z.high, -direction.mean.high);
    std::ranges::fill(z.low, -direction.mean.low);
    for (Index j = 0; j < p; ++j) {
      const double factor = direction.factors.high[j];
      if (factor != 0) z.add(0, length_, factor, {cells_[j], nullptr});
    }
    const Index own = direction.target < 0 ? -1 : p + direction.target;
    if (own >= 0) z.add(0, length_, 1.0, {cells_[own], nullptr});
    ExtendedVector weighted = z;
    for (Index i = 0; i < length_ && data_.weights() != nullptr; ++i)
      weighted.set(i, z[i] * weights_[i]);
    ExtendedVector products(sums.size());
    for (Index j = 0; j < (own < 0 ? cells_.count() : p); ++j)
      products.set(j, dot({cells_[j], nullptr}, weighted.from(0), length_));
    if (own >= 0) products.set(own, dot(z, weighted));
    products.set(cells_.count(), dot({weights_.data(), nullptr}, z.from(0), length_));
    sums.add(1.0, products);
  }

 private:
  const Dataset& data_;
  VectorBuffer cells_;
  Array weights_;
  Index length_ = 0;
};

/// Sets the directions' products and means.
void measure(const Dataset& data, Range rows, const MomentsData& sums,
             std::span<Direction> directions, ThreadPool& pool) {
  const Index p = data.features();
  const Index columns = p + data.targets();
  for (Direction& each : directions) {
    each.mean = dot(each.factors, sums.mean);
    if (each.target >= 0) each.mean += sums.target_mean(each.target);
  }
  const Index height = std::clamp<Index>(padded(50'000 / columns), 64, 512);
  const Index blocks = std::max(ceil_div(rows.size(), 16 * height), 200'000 / (height * columns));
  const Index per_task = height * blocks;
  std::vector<std::vector<ExtendedVector>> parts(ceil_div(rows.size(), per_task));
  pool.split(rows.size(), per_task, [&](Range own) {
    auto& part = parts[own.begin / per_task];
    part.assign(directions.size(), ExtendedVector(columns + 1));
    RowProducts block(data, height);
    for (Index first = own.begin; first < own.end; first += height) {
      block.read({rows.begin + first, rows.begin + std::min(first + height, own.end)});
      for (Index d = 0; d < std::ssize(directions); ++d) block.add(directions[d], part[d]);
      pool.poll();
    }
  });
  for (Index d = 0; Direction& each : directions) {
    ExtendedVector total(columns + 1);
    for (const auto& part : parts) total.add(1.0, part[d]);
    ++d;
    const Extended drift = total[columns];
    each.products.add(1.0, total);
    each.products.add(0, each.target < 0 ? columns : p, -drift, sums.mean.from(0));
    each.mean += drift / sums.weight;
    if (each.target >= 0)
      each.products.set(p + each.target, total[p + each.target] - drift * drift / sums.weight);
  }
}

/// The least change, in units of each column's length, that gives the moments a direction's exact
/// products. `dual` has a product of one with its factors, and of zero with earlier directions'.
void impose(const Direction& direction, const ExtendedVector& dual, MomentsData& sums) {
  const Index p = sums.features();
  const ExtendedVector& factors = direction.factors;
  ExtendedVector error(p);
  error.add(1.0, direction.products);
  error.add(-1.0, sums.xx * factors);
  error.add(dot(error, factors) * -0.5, dual);
  for (Index i = 0; i < p; ++i) {
    sums.xx.cells.add(Symmetric::start(i), i + 1, error[i], dual.from(0));
    if (dual.high[i] != 0) sums.xx.cells.add(Symmetric::start(i), i + 1, dual[i], error.from(0));
  }
  for (Index t = 0; t < sums.targets(); ++t)
    sums.xy[t].add(direction.products[p + t] - dot(factors, sums.xy[t]), dual);
  sums.mean.add(0, p, direction.mean - dot(factors, sums.mean), dual.from(0));
}

void impose_features(std::span<Direction> directions, MomentsData& sums) {
  const Index p = sums.features();
  Array squares(p);
  for (Index j = 0; j < p; ++j) squares[j] = sums.xx(j, j).high;
  for (Index d = 0; d < std::ssize(directions); ++d) {
    const ExtendedVector& factors = directions[d].factors;
    ExtendedVector weighted(p);
    for (Index j = 0; j < p; ++j) weighted.set(j, factors[j] * squares[j]);
    const Extended length = dot(weighted, factors);
    if (!(length.high > 0)) continue;  // of constant columns, whose products are exact
    ExtendedVector dual(p);
    dual.add(1.0 / length, weighted);
    impose(directions[d], dual, sums);
    for (Direction& later : directions.subspan(d + 1))
      later.add(-dot(dual, later.factors), directions[d]);
  }
}

void impose_residual(const Direction& residual, MomentsData& sums) {
  const Index p = sums.features();
  const Index t = residual.target;
  ExtendedVector& cross = sums.xy[t];
  cross = ExtendedVector(p);
  cross.add(-1.0, sums.xx * residual.factors);
  cross.add(1.0, residual.products);
  // With r = y + X f: y'y = r'r - f'X'r - f'X'y.
  sums.yy.set(t, residual.products[p + t] - dot(residual.factors, residual.products) -
                     dot(residual.factors, cross));
  sums.mean.set(p + t, residual.mean - dot(residual.factors, sums.mean));
}

}  // namespace

Index affordable_directions(const Dataset& data) {
  constexpr Index kColumnsPerDirection = 40;
  return data.features() / kColumnsPerDirection;
}

void correct_moments(const Dataset& data, Range rows, std::span<const Relation> relations,
                     std::span<const Array> directions, std::span<const Array> coefs,
                     MomentsData& sums, ThreadPool& pool) {
  std::vector<Direction> all;
  for (const Relation& each : relations)
    all.emplace_back(each.factors, data.targets()).mean = each.total;
  for (const Array& each : directions) all.emplace_back(each, data.targets());
  for (Index t = 0; t < std::ssize(coefs); ++t) {
    Array negated(coefs[t].size());
    add_scaled(negated, -1, coefs[t]);
    all.emplace_back(negated, data.targets()).target = t;
  }
  const std::span unknown = std::span(all).subspan(relations.size());
  if (!unknown.empty()) measure(data, rows, sums, unknown, pool);
  impose_features(std::span(all).first(all.size() - coefs.size()), sums);
  for (const Direction& each : std::span(all).last(coefs.size())) impose_residual(each, sums);
}

}  // namespace gramfit::detail

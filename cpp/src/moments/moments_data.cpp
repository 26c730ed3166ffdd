#include "moments/moments_data.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "data/integers.hpp"

namespace gramfit::detail {

MomentsData::MomentsData(Symmetric products, Index targets)
    : mean(products.size + targets),
      xx(std::move(products)),
      xy(targets, ExtendedVector(xx.size)),
      yy(targets),
      epsilon(xx.size, std::numeric_limits<double>::epsilon()),
      target_epsilon(targets, kExact) {}

void MomentsData::add_outer(Extended factor, const ExtendedVector& left,
                            const ExtendedVector& right) {
  xx.add_outer(factor, left, right);
  for (Index t = 0; t < targets(); ++t) {
    const Extended scaled = factor * left[features() + t];
    xy[t].add(scaled, right);
    yy.set(t, yy[t] + scaled * right[features() + t]);
  }
}

void MomentsData::make_constant(Index column) {
  mean.low[column] = std::round(mean.low[column]);
  if (const Index target = column - features(); target >= 0) {
    xy[target] = ExtendedVector(features());
    return yy.set(target, 0.0);
  }
  for (Index j = 0; j < features(); ++j) xx.set(std::max(j, column), std::min(j, column), 0.0);
  for (ExtendedVector& cross : xy) cross.set(column, 0.0);
}

void MomentsData::merge(const MomentsData& other) {
  if (other.rows == 0) return;
  if (rows == 0) {
    *this = other;
    return;
  }
  ExtendedVector delta = other.mean;
  delta.add(-1.0, mean);
  const Extended fraction = other.weight / (weight + other.weight);
  xx.cells.add(1.0, other.xx.cells);
  for (Index t = 0; t < targets(); ++t) xy[t].add(1.0, other.xy[t]);
  yy.add(1.0, other.yy);
  add_outer(weight * fraction, delta, delta);
  mean.add(fraction, delta);
  rows += other.rows;
  weight += other.weight;
  log_weight += other.log_weight;
  for (Index j = 0; j < features(); ++j) epsilon[j] = std::max(epsilon[j], other.epsilon[j]);
  for (Index t = 0; t < targets(); ++t) {
    target_epsilon[t] = std::max(target_epsilon[t], other.target_epsilon[t]);
  }
}

MomentsData MomentsData::select(std::span<const Index> chosen) const {
  const Index count = std::ssize(chosen);
  MomentsData part(count, targets());
  part.rows = rows;
  part.weight = weight;
  part.log_weight = log_weight;
  part.yy = yy;
  part.target_epsilon = target_epsilon;
  for (Index t = 0; t < targets(); ++t) part.mean.set(count + t, target_mean(t));
  for (Index i = 0; i < count; ++i) {
    const Index from = chosen[i];
    if (from < 0) continue;
    part.mean.set(i, mean[from]);
    part.epsilon[i] = epsilon[from];
    for (Index t = 0; t < targets(); ++t) part.xy[t].set(i, xy[t][from]);
    for (Index j = 0; j <= i; ++j) {
      if (chosen[j] >= 0) part.xx.set(i, j, xx(from, chosen[j]));
    }
  }
  return part;
}

MomentsData MomentsData::about_origin() const {
  MomentsData uncentred = *this;
  uncentred.add_outer(weight, mean, mean);
  uncentred.mean = ExtendedVector(mean.size());
  return uncentred;
}

Extended MomentsData::residual_squares(Index target, const ExtendedVector& coef) const {
  Extended sum = yy[target];
  for (Index i = 0; i < features(); ++i) {
    if (coef.high[i] == 0) continue;
    const Extended cross = dot(xx.row(i), coef.from(0), i) - xy[target][i];
    sum += coef[i] * (cross + cross + xx(i, i) * coef[i]);
  }
  return sum;
}

double MomentsData::squared_terms(std::span<const double> coef) const {
  double sum = 0;
  for (Index j = 0; j < features(); ++j) sum += coef[j] * xx(j, j).high * coef[j];
  return sum;
}

}  // namespace gramfit::detail

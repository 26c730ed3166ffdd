#include "inference/sandwich.hpp"

#include <algorithm>
#include <cmath>

#include "inference/clusters.hpp"
#include "inference/middle.hpp"
#include "linalg/negative_part.hpp"

namespace gramfit::detail {
namespace {

std::vector<Index> terms_with_errors(const Summary& summary) {
  std::vector<Index> terms;
  for (Index j = 0; j < std::ssize(summary.obstacles); ++j) {
    if (summary.obstacles[j] == Obstacle::none) terms.push_back(j);
  }
  return terms;
}

/// Makes the negative eigenvalues of the middle matrix zero, and returns whether it had any. They
/// are taken in orthonormal coordinates, so units and offsets change nothing. Terms that have no
/// errors, such as a cluster's own effect, are kept from inflating those of the others.
bool clip(Symmetric& middle, EstimatesData& estimates, const Summary& summary, ThreadPool& pool) {
  std::vector<ExtendedVector> basis;
  const bool partial = !estimates.unsupported.empty();
  if (partial) {
    for (const Index j : terms_with_errors(summary)) basis.push_back(estimates.loadings(j));
    orthonormalise(basis, middle.size, pool);
  }
  const std::vector<Array> roots =
      negative_part(partial ? congruence(middle, basis, pool) : middle, pool);
  double added = 0;
  for (const Array& root : roots) {
    ExtendedVector vector = partial ? ExtendedVector(middle.size) : ExtendedVector(root);
    for (std::size_t i = 0; i < basis.size(); ++i) vector.add(root[i], basis[i]);
    middle.add_outer(1.0, vector, vector);
    added += dot(root, root);
    pool.poll();
  }
  if (roots.empty()) return false;
  // The eigenvectors are only as accurate as the greatest eigenvalue allows.
  for (Index l = 0; l < middle.size; ++l) added = std::max(added, middle(l, l).high);
  for (double& noise : estimates.noise) noise += 1e-12 * added;
  return true;
}

void mark_fragile_terms(const RegressionRows& rows, const Dependence& dependence,
                        const Middle& middle, const EstimatesData& estimates, Summary& summary,
                        ThreadPool& pool) {
  // No partial leverage exceeds the leverage, so most large fits need no further pass.
  std::vector<const Clusters*> heavy;
  if (dependence.clusters.empty() && middle.has_heavy_row) heavy.push_back(nullptr);
  for (std::size_t w = 0; w < dependence.clusters.size(); ++w) {
    if (std::ranges::max(middle.leverages[w]) * kEnoughUnits > 1) {
      heavy.push_back(&dependence.clusters[w]);
    }
  }
  if (heavy.empty()) return;
  const std::vector<Index> terms = terms_with_errors(summary);
  VectorBuffer units(std::ssize(terms), rows.dimension);
  for (Index t = 0; t < units.count(); ++t) {
    std::vector unit{estimates.loadings(terms[t])};
    orthonormalise(unit, rows.dimension, pool);
    std::ranges::copy(unit.front().high, units[t]);
  }
  std::vector<bool> fragile(terms.size());
  for (const Clusters* way : heavy) {
    const auto found = fragile_directions(rows, way, units, middle.has_heavy_row, pool);
    for (Index t = 0; t < units.count(); ++t) fragile[t] = fragile[t] || found[t];
  }
  for (Index t = 0; t < units.count(); ++t) {
    if (fragile[t]) summary.fragile.push_back(terms[t]);
  }
}

/// Few clusters' scores span less than the whole space, and an unsupported direction points at its
/// own cluster. Either could give away a cluster of one or two rows.
bool exposes_small_cluster(const Dependence& dependence, const EstimatesData& estimates) {
  if (dependence.clusters.empty()) return !estimates.unsupported.empty();
  return std::ranges::any_of(dependence.clusters, [&](const Clusters& way) {
    if (estimates.unsupported.empty() && way.count > estimates.dimension + 1) return false;
    std::vector<Index> sizes(way.count + 1);
    for (const std::int32_t code : way.codes) ++sizes[code + 1];
    return *std::min_element(sizes.begin() + 1, sizes.end()) < 3;
  });
}

/// Eliminates the implicit intercept from the coefficients in coordinates, and from their
/// covariance, by one step of Gaussian elimination. The pivot's coefficient and variance become
/// zero.
void remove_constant(const Regression& model, ExtendedVector& slopes, Symmetric& covariance) {
  ExtendedVector constant(model.rank());
  for (Index i = 0; i < model.rank(); ++i)
    constant.set(i, dot(model.basis[i], model.centred->mean));
  const auto magnitude = [](double value) { return std::abs(value); };
  const Index pivot =
      std::ranges::max_element(constant.high, {}, magnitude) - constant.high.begin();
  ExtendedVector multiples(model.rank());
  multiples.add(1.0 / constant[pivot], constant);
  slopes.add(-slopes[pivot], multiples);
  ExtendedVector half(model.rank());
  for (Index i = 0; i < model.rank(); ++i) half.set(i, covariance(i, pivot));
  half.add(covariance(pivot, pivot) * -0.5, multiples);
  covariance.add_outer(-1.0, multiples, half);
  covariance.add_outer(-1.0, half, multiples);
  covariance.set(pivot, pivot, 0.0);
}

/// F for all the slopes, which span the first coordinates and so need no restrictions.
double f_of_slopes(const Regression& model, Index target, const EstimatesData& estimates,
                   Index count, ThreadPool& pool) {
  if (!estimates.middle || count == 0 || count > estimates.most_restrictions || estimates.exact ||
      !estimates.unsupported.empty()) {
    return kNaN;
  }
  const Index rank = model.rank();
  Symmetric of_slopes(rank);
  of_slopes.cells.add(1.0, estimates.middle->cells);
  ExtendedVector slopes(rank);
  for (Index i = 0; i < rank; ++i) slopes.set(i, dot(model.basis[i], model.sums->xy[target]));
  if (model.implicit_intercept) remove_constant(model, slopes, of_slopes);
  return wald_statistic(slopes, of_slopes, estimates.noise, count, 0, pool) /
         (estimates.scale * estimates.scale * static_cast<double>(count));
}

}  // namespace

EstimatesData sandwich(const RegressionRows& rows, const Dependence& dependence, Summary& summary,
                       ThreadPool& pool) {
  Middle middle = middle_matrix(rows, dependence, pool);
  EstimatesData estimates = summary.estimates.data();
  estimates.noise = std::move(middle.noise);
  estimates.unsupported = std::move(middle.full_leverage_rows);
  for (std::size_t w = 0; w < dependence.clusters.size(); ++w) {
    const Clusters& way = dependence.clusters[w];
    std::ranges::move(single_cluster_directions(rows, way, middle.leverages[w], pool),
                      std::back_inserter(estimates.unsupported));
    if (!dependence.is_serial() || way.count < dependence.observations) estimates.clustered = true;
  }
  if (dependence.units() > 0) {
    summary.df_test = estimates.df = dependence.units() - 1;
    if (dependence.covariance != Covariance::hac) estimates.most_restrictions = estimates.df;
  }
  if (!estimates.unsupported.empty()) {
    for (const Index j : terms_with_errors(summary)) {
      if (!estimates.is_unsupported(estimates.loadings(j))) continue;
      summary.obstacles[j] = estimates.lack_of_support();
    }
  }
  summary.clipped = !dependence.overlaps.empty() && clip(middle.matrix, estimates, summary, pool);
  estimates.middle = std::move(middle.matrix);
  summary.exposes_row = middle.has_dominant_row || exposes_small_cluster(dependence, estimates);
  if (!summary.exact) mark_fragile_terms(rows, dependence, middle, estimates, summary, pool);
  return estimates;
}

void set_robust_errors(Summary& summary, EstimatesData estimates, double correction,
                       ThreadPool& pool) {
  estimates.scale = std::sqrt(correction);
  const std::vector<Index> terms = terms_with_errors(summary);
  std::vector<double> errors(summary.coef.size());
  const Index d = estimates.dimension;
  pool.split(std::ssize(terms), ceil_div(500'000, d * d), [&](Range own) {
    for (Index t = own.begin; t < own.end; ++t) {
      const Index j = terms[t];
      errors[j] = estimates.scale * estimates.spread(estimates.loadings(j));
      if (std::isnan(errors[j])) summary.obstacles[j] = Obstacle::singular;
    }
  });
  std::erase_if(summary.fragile, [&](Index j) { return std::isnan(errors[j]); });
  set_errors(summary, errors);
  estimates.standard_error = summary.standard_error;
  summary.estimates = Estimates(std::make_shared<EstimatesData>(std::move(estimates)));
}

RegressionRows rows_of(const Regression& whole, const Combinations& basis,
                       const Combinations& residual, const Dataset& data, ThreadPool& pool) {
  const auto write = [&whole, &basis, residual, data](Range rows, const MutableVectors& z,
                                                      double* weights, double* residuals) {
    const bool exact = basis.cancels() || (residuals != nullptr && residual.cancels());
    const RowBlock block(data, rows, *whole.sums, exact);
    whole.coordinates(basis, block, z);
    std::ranges::copy(block.weights, weights);
    if (residuals != nullptr) residual.apply(block, {residuals, 0, 1});
  };
  const auto take = [&whole, &basis, data, &pool](std::span<const Index> rows) {
    return rows_of(whole, basis, {}, data.take(rows, pool), pool);
  };
  return {data.rows(), basis.size() + (whole.intercept ? 1 : 0), write, take};
}

Summary robust_summary(const std::shared_ptr<const Regression>& model, Index target,
                       const Dataset& data, const Dependence& dependence, ThreadPool& pool) {
  const RegressionRows rows = rows_of(*model, model->basis, model->residual(target), data, pool);
  return robust_summary(model, target, rows, data, dependence, {}, pool);
}

Summary robust_summary(const std::shared_ptr<const Regression>& model, Index target,
                       const RegressionRows& rows, const Dataset& data,
                       const Dependence& dependence, Absorbed absorbed, ThreadPool& pool) {
  Summary summary = classical_summary(model, target, absorbed.parameters);
  summary.periods = dependence.periods;
  summary.lags = dependence.lags;
  const bool clustered = dependence.covariance == Covariance::cluster;
  for (const Clusters& way : dependence.clusters) {
    if (clustered) summary.clusters.push_back(way.count);
  }
  if (dependence.covariance == Covariance::classical || summary.df_resid == 0 ||
      model->dimension() == 0) {
    return summary;
  }
  EstimatesData estimates = sandwich(rows, dependence, summary, pool);
  if (clustered && !estimates.unsupported.empty()) {
    absorbed.nested += nested_parameters(*model, data, dependence.clusters, pool);
  }
  set_robust_errors(summary, std::move(estimates),
                    dependence.correction(summary.df_resid, absorbed.nested), pool);
  summary.f = f_of_slopes(*model, target, summary.estimates.data(), summary.df_model, pool);
  return summary;
}

}  // namespace gramfit::detail

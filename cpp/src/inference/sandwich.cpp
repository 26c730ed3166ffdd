#include "inference/sandwich.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "inference/clusters.hpp"
#include "linalg/gram.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// Double precision is enough while each variance is at least this fraction of its diagonal terms.
constexpr double kLeastFraction = 1e-4;

/// With fewer effective rows or clusters, a test at 5% rejects a true null over 8% of the time.
constexpr double kEnoughUnits = 12;

/// Each row's score: its coordinates times its weight and residual, with HC2's or HC3's correction.
class Scores {
 public:
  Scores(const Regression& model, Index target, const Dataset& data, Covariance covariance)
      : model_(model), data_(data), residual_(model.residual(target)), covariance_(covariance) {}

  /// Also writes the rows' leverages, if given a padded vector for them.
  void write(Range rows, const MutableVectors& out, double* leverages = nullptr) {
    const RowBlock block(data_, rows, *model_.sums, model_.basis.cancels() || residual_.cancels());
    model_.coordinates(block, out);
    Array factors(block.length);
    residual_.apply(block, {factors.data(), 0, 1});
    Array squares(block.length);
    add_squares(out, block.length, squares.data());
    for (Index i = 0; i < block.length; ++i) {
      const double leverage = block.weights[i] * squares[i];
      if (leverage > 1 / kEnoughUnits) has_heavy_row_ = true;
      factors[i] *= block.weights[i];
      if (leverages != nullptr) {
        leverages[i] = leverage;
      } else if (leverage >= kFullLeverage) {
        factors[i] = 0;
        record_full_leverage(out, i, std::sqrt(squares[i]));
      } else if (covariance_ == Covariance::hc2) {
        factors[i] /= std::sqrt(1 - leverage);
      } else if (covariance_ == Covariance::hc3) {
        factors[i] /= 1 - leverage;
      }
    }
    kernels().transform({out.high, out.stride, out.count}, block.length, {}, {factors.data(), 0, 1},
                        false);
  }

  /// The coordinates of each row of leverage one, scaled to unit length.
  [[nodiscard]] const std::vector<ExtendedVector>& full_leverage_rows() const {
    return full_leverage_rows_;
  }
  [[nodiscard]] bool has_heavy_row() const { return has_heavy_row_; }

 private:
  void record_full_leverage(const MutableVectors& vectors, Index i, double length) {
    ExtendedVector unit(vectors.count);
    for (Index l = 0; l < vectors.count; ++l)
      unit.high[l] = vectors.high[l * vectors.stride + i] / length;
    const std::scoped_lock lock(mutex_);
    full_leverage_rows_.push_back(std::move(unit));
  }

  const Regression& model_;
  const Dataset& data_;
  Combinations residual_;
  Covariance covariance_;
  std::atomic<bool> has_heavy_row_ = false;
  std::mutex mutex_;
  std::vector<ExtendedVector> full_leverage_rows_;
};

/// The number of groups that hold an observation.
Index count_clusters(const Dataset& data, std::span<const Index> groups) {
  if (std::ssize(groups) != data.rows()) {
    refuse(Subject{"groups"}, "has ", groups.size(), " values, but X has ", data.rows(), " rows",
           Remedy{"Give one group for each row"});
  }
  for (Index i = 0; i < data.rows(); ++i) {
    if (groups[i] < 0 || groups[i] >= data.rows()) {
      refuse(Subject{"groups"}, "holds ", groups[i], " at row ", i,
             Remedy{"Number the groups from 0 to below the number of rows"});
    }
  }
  std::vector<bool> seen(data.rows());
  each_observation(data, [&](Index i) { seen[groups[i]] = true; });
  const Index count = std::count(seen.begin(), seen.end(), true);
  if (count < 2) refuse("every row is in one group", Remedy{"Clustering needs at least two"});
  return count;
}

/// Each group's totals of the vectors that `write(rows, out)` fills. Threads split a block by rows
/// to compute them, then by vectors to add them, so each total is summed in row order.
template <class Write>
VectorBuffer add_by_group(const Write& write, Index vectors, std::span<const Index> groups,
                          ThreadPool& pool) {
  const Index count = std::ranges::max(groups) + 1;
  require_memory(static_cast<double>(count) * static_cast<double>(vectors),
                 text("The scores of ", count, " groups"), "Use fewer groups, or HC3");
  const Index n = std::ssize(groups);
  const Index length = std::min(n, kBlockRows * std::clamp<Index>(2048 / vectors, 8, 256));
  VectorBuffer totals(vectors, count);
  VectorBuffer block(vectors, length);
  for (Index first = 0; first < n; first += length) {
    const Index size = std::min(length, n - first);
    pool.split(size, kBlockRows, [&](Range rows) {
      write(Range{first + rows.begin, first + rows.end},
            MutableVectors{block[0] + rows.begin, block.stride(), vectors});
    });
    pool.split(vectors, size < 4096 ? vectors : 4, [&](Range own) {
      for (Index i = 0; i < size; ++i) {
        for (Index l = own.begin; l < own.end; ++l) totals[l][groups[first + i]] += block[l][i];
      }
    });
    pool.poll();
  }
  return totals;
}

/// Each term's standard error, from the sandwich's meat. False if cancellation cost too many
/// digits.
bool find_errors(const Regression& model, const Symmetric& meat,
                 std::span<const Obstacle> obstacles, std::vector<double>& errors,
                 ThreadPool& pool) {
  std::atomic<bool> accurate = true;
  pool.split(std::ssize(errors), ceil_div(500'000, meat.size * meat.size), [&](Range terms) {
    for (Index j = terms.begin; j < terms.end; ++j) {
      if (obstacles[j] != Obstacle::none) continue;
      // In units of the greatest loading, since the error's square may be out of range.
      ExtendedVector loadings = model.loadings(j);
      double greatest = 0;
      for (Index i = 0; i < meat.size; ++i)
        greatest = std::max(greatest, std::abs(loadings.high[i]));
      const double unit = greatest > 0 ? std::exp2(std::logb(greatest)) : 1;
      for (Index i = 0; i < meat.size; ++i) loadings.set(i, loadings[i] * (1 / unit));
      const double variance = std::max(dot(loadings, meat * loadings).high, 0.0);
      errors[j] = std::sqrt(variance) * unit;
      double uncancelled = 0;
      for (Index i = 0; i < meat.size; ++i) {
        uncancelled += loadings.high[i] * meat(i, i).high * loadings.high[i];
      }
      if (variance < kLeastFraction * uncancelled) accurate = false;
    }
  });
  return accurate;
}

/// Marks the terms that depend on any of these unit vectors, whose errors cannot be estimated.
void mark_inestimable(const Regression& model, std::span<const ExtendedVector> inestimable,
                      Obstacle reason, Summary& summary) {
  for (Index j = 0; !inestimable.empty() && j < std::ssize(summary.obstacles); ++j) {
    if (summary.obstacles[j] != Obstacle::none) continue;
    const Array loadings = model.loadings(j).high;
    const double least = 1e-9 * std::sqrt(dot(loadings, loadings));
    const auto involves = [&](const ExtendedVector& unit) {
      return std::abs(dot(loadings, unit.high)) > least;
    };
    if (std::ranges::any_of(inestimable, involves)) summary.obstacles[j] = reason;
  }
}

/// A term's partial leverages are the shares of its variance that each row or group would give
/// under independent errors. One over the sum of their squares is their effective number.
void mark_fragile_terms(const Regression& model, const Dataset& data, std::span<const Index> groups,
                        Summary& summary, ThreadPool& pool) {
  const Index dimension = model.dimension();
  const Index terms = std::ssize(summary.obstacles);
  VectorBuffer units(terms, dimension);
  for (Index j = 0; j < terms; ++j) {
    if (summary.obstacles[j] != Obstacle::none) continue;
    const Array loadings = model.loadings(j).high;
    double length = 0;
    for (Index l = 0; l < dimension; ++l) length = std::hypot(length, loadings[l]);
    for (Index l = 0; l < dimension; ++l) units[j][l] = loadings[l] / length;
  }
  const auto write_shares = [&](Range rows, const MutableVectors& out) {
    const RowBlock block(data, rows, *model.sums, model.basis.cancels());
    VectorBuffer z(dimension, block.length);
    model.coordinates(block, z.out());
    for (Index j = 0; j < terms; ++j) std::fill_n(out.high + j * out.stride, block.length, 0.0);
    for (Index j = 0; j < terms; j += 4) {
      const Index count = std::min<Index>(4, terms - j);
      kernels().contract({{z[0], Element::f64, block.length, dimension, 1, z.stride()},
                          {},
                          {units[j], units.stride(), count},
                          {out.high + j * out.stride, out.stride, count}});
    }
    for (Index j = 0; j < terms; ++j) {
      double* shares = out.high + j * out.stride;
      for (Index i = 0; i < block.length; ++i) shares[i] *= block.weights[i] * shares[i];
    }
  };
  std::vector<double> squares(terms);
  std::mutex mutex;
  const auto add = [&](const VectorBuffer& shares, Index count) {
    const std::scoped_lock lock(mutex);
    for (Index j = 0; j < terms; ++j) squares[j] += kernels().dot(shares[j], shares[j], count);
  };
  if (groups.empty()) {
    each_block(data.rows(), dimension, pool, [&](Range rows) {
      VectorBuffer shares(terms, rows.size());
      write_shares(rows, shares.out());
      add(shares, rows.size());
    });
  } else {
    add(add_by_group(write_shares, terms, groups, pool), std::ranges::max(groups) + 1);
  }
  for (Index j = 0; j < terms; ++j) {
    // The margin keeps rounding from deciding a balanced design.
    if (squares[j] * kEnoughUnits > 1 + 1e-6) summary.fragile.push_back(j);
  }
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

/// Wald's statistic for `count` slopes, which is all of them, or NaN if their covariance is
/// singular.
double wald(const Regression& model, Index target, Index count, const Symmetric& meat,
            Precision precision, ThreadPool& pool) {
  const Index rank = model.rank();
  Symmetric of_slopes(rank);
  of_slopes.cells.add(1.0, meat.cells);
  ExtendedVector slopes(rank);
  for (Index i = 0; i < rank; ++i) slopes.set(i, dot(model.basis[i], model.sums->xy[target]));
  if (model.implicit_intercept) remove_constant(model, slopes, of_slopes);
  System system{of_slopes, std::vector<double>(rank), {}, {}};
  for (Index i = 0; i < rank; ++i) {
    const double length = std::sqrt(std::max(of_slopes(i, i).high, 0.0));
    system.rounding.push_back((precision == Precision::standard ? 1e-7 : 1e-11) * length);
    system.constant.push_back(length == 0);
  }
  const auto factor = Factor::of(system, pool);
  return factor->rank() == count ? dot(slopes, factor->solve(slopes)).high : kNaN;
}

}  // namespace

Summary robust_summary(const Regression& model, Index target, const Dataset& data,
                       Covariance covariance, std::span<const Index> groups, ThreadPool& pool) {
  Summary summary = model.summary(target);
  const bool clustered = covariance == Covariance::cluster;
  const Index clusters = clustered ? count_clusters(data, groups) : 0;
  const Index vectors = model.dimension();
  if (covariance == Covariance::classical || summary.df_resid == 0 || vectors == 0) return summary;

  Scores scores(model, target, data, covariance);
  VectorSource source{vectors, vectors, {0, data.rows()}, [&](Range rows, Panel& panel) {
                        scores.write(rows, panel.vectors);
                      }};
  const auto n = static_cast<double>(summary.rows);
  const auto dof = static_cast<double>(summary.df_resid);
  double correction = covariance == Covariance::hc1 ? n / dof : 1;
  const auto with_leverages = [&](Range rows, const MutableVectors& out) {
    scores.write(rows, {out.high, out.stride, vectors}, out.high + vectors * out.stride);
  };
  const VectorBuffer totals =
      clustered ? add_by_group(with_leverages, vectors + 1, groups, pool) : VectorBuffer(0, 0);
  std::vector<ExtendedVector> inestimable;
  if (clustered) {
    source.elements = {0, std::ranges::max(groups) + 1};
    inestimable = single_cluster_directions(
        model, data, groups, {totals[vectors], totals[vectors] + source.elements.end}, pool);
    const Index nested = inestimable.empty() ? 0 : nested_parameters(model, data, groups, pool);
    summary.df_test = clusters - 1;
    correction = (1 + 1 / static_cast<double>(summary.df_test)) * (n - 1) /
                 (dof + static_cast<double>(nested));
    source.fill = [&](Range elements, Panel& panel) {
      kernels().pack(
          {totals[0] + elements.begin, Element::f64, vectors, elements.size(), totals.stride(), 1},
          nullptr, panel.vectors.high, panel.vectors.stride);
    };
  }

  std::vector<double> errors(summary.coef.size());
  Precision precision = Precision::standard;
  Symmetric meat = gram(source, precision, pool).shared;
  if (!clustered) inestimable = scores.full_leverage_rows();
  mark_inestimable(model, inestimable, clustered ? Obstacle::single_cluster : Obstacle::single_row,
                   summary);
  if (!find_errors(model, meat, summary.obstacles, errors, pool)) {
    precision = Precision::extended;
    meat = gram(source, precision, pool).shared;
    find_errors(model, meat, summary.obstacles, errors, pool);
  }
  for (double& error : errors) error *= std::sqrt(correction);
  set_errors(summary, errors);
  // No partial leverage exceeds the leverage, so most large fits need no further pass.
  const bool heavy =
      clustered ? *std::max_element(totals[vectors], totals[vectors] + source.elements.end) >
                      1 / kEnoughUnits
                : scores.has_heavy_row();
  if (heavy && !summary.exact) mark_fragile_terms(model, data, groups, summary, pool);

  const Index count = summary.df_model;
  const bool testable =
      count > 0 && !summary.exact && inestimable.empty() && (!clustered || clusters > count);
  summary.f = testable ? wald(model, target, count, meat, precision, pool) / correction /
                             static_cast<double>(count)
                       : kNaN;
  return summary;
}

}  // namespace gramfit::detail

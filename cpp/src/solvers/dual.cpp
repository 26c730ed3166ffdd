#include "solvers/dual.hpp"

#include <algorithm>
#include <cmath>

#include "data/products.hpp"
#include "linalg/factor.hpp"
#include "penalty/penalty.hpp"
#include "problem/relations.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

/// A column goes in the border when its squares exceed a typical column's by this factor.
constexpr double kBorderRatio = 1e8;

ExtendedVector filled(Index size, double value) {
  return ExtendedVector(std::vector<double>(size, value));
}

const Dataset& require_room(const Dataset& data, Precision precision, ThreadPool& pool) {
  const Index n = data.rows();
  const int workers = pool.workers(data.features() / 2048);
  require_memory(gram_memory(n, n, precision, workers) + std::pow(n, 2),
                 text("The cross-products of ", n, " rows"),
                 "Use the solver 'gd', which does without them");
  return data;  // NOLINT(bugprone-return-const-ref-from-parameter): never a temporary
}

}  // namespace

Dual::Dual(const Dataset& data, const Options& options, ThreadPool& pool)
    : data_(require_room(data, Precision::standard, pool)),
      options_(options),
      pool_(pool),
      profile_(data, options.fit_intercept, pool),
      alpha_(ridge_alpha(options.penalty, profile_.weight)),
      roots_(data.rows()),
      penalty_weights_(data.features(), 1),
      scale_(padded(data.features())) {
  for (Index i = 0; i < data.rows(); ++i) roots_.set(i, sqrt(Extended(profile_.weights[i])));
  if (alpha_ > 0)
    penalty_weights_ = ColumnPenalties::penalty_weights(options.penalty, profile_.variance).l2;
  choose_border();
}

void Dual::choose_border() {
  std::vector<double> sizes;
  for (Index j = 0; j < data_.features(); ++j) {
    if (profile_.constant[j]) continue;
    if (penalty_weights_[j] == 0) {
      border_.push_back(j);
    } else {
      scale_[j] = 1 / std::sqrt(penalty_weights_[j]);
      sizes.push_back(profile_.squares[j] / penalty_weights_[j]);
    }
  }
  if (sizes.empty()) return;
  const auto typical = sizes.begin() + std::min(profile_.rows, std::ssize(sizes) - 1);
  std::ranges::nth_element(sizes, typical, std::greater{});
  const double limit = kBorderRatio * std::max(*typical, alpha_);
  for (Index j = 0; j < data_.features(); ++j) {
    if (scale_[j] == 0 || profile_.squares[j] / penalty_weights_[j] <= limit) continue;
    border_.push_back(j);
    scale_[j] = 0;
  }
}

Symmetric Dual::row_products(Precision precision) const {
  const Index n = data_.rows();
  const Index p = data_.features();
  require_room(data_, precision, pool_);
  Array shift(padded(p));
  std::copy_n(profile_.centre.high.begin(), p, shift.begin());
  const auto fill = [&](Range cols, Panel& panel) {
    const MutableVectors& vectors = panel.vectors;
    data_.x().read_rows({0, n}, cols, vectors.high, vectors.stride);
    for (Index i = 0; i < n; ++i) {
      if (profile_.weights[i] == 0)
        std::fill_n(vectors.high + i * vectors.stride, cols.size(), 0.0);
    }
    panel.has_low =
        kernels().transform(vectors, padded(cols.size()), {.per_element = &shift[cols.begin]},
                            {&scale_[cols.begin], 0, 1}, false);
    data_.x().each_remainder({0, n}, cols, [&](Index i, Index j, double remainder) {
      const Index at = i * vectors.stride + j;
      const Extended scaled = Extended::product(remainder, scale_[cols.begin + j]);
      if (vectors.low == nullptr) {
        vectors.high[at] += scaled.high;
      } else {
        add_to(vectors.high[at], vectors.low[at], scaled);
        panel.has_low = true;
      }
    });
  };
  const auto locate = [&](Range cols, Index bytes, std::vector<const char*>& stretches) {
    data_.x().locate({0, n}, cols, bytes, stretches);
  };
  Symmetric products = gram({n, n, {0, p}, fill, locate}, precision, pool_).shared;

  if (options_.fit_intercept) {
    // The shift was the mean only to rounding, so finish the centring here.
    const ExtendedVector ones = filled(n, 1);
    const ExtendedVector weights(std::span(profile_.weights).first(n));
    const Extended total = dot(weights, ones);
    ExtendedVector means(n);
    means.add(1.0 / total, products * weights);
    double diagonal = 0;
    for (Index i = 0; i < n; ++i) diagonal += weights.high[i] * products(i, i).high / total.high;
    const double filling = diagonal > 0 ? diagonal / static_cast<double>(profile_.rows) : 1;
    means.add((dot(means, weights) / total + filling) * -0.5, ones);
    products.add_outer(-1.0, means, ones);
    products.add_outer(-1.0, ones, means);
  }
  for (Index i = 0; i < n && data_.weights() != nullptr; ++i) {
    for (Index j = 0; j <= i; ++j) products.set(i, j, products(i, j) * roots_[i] * roots_[j]);
  }
  return products;
}

void Dual::remove_mean(ExtendedVector& weighted) const {
  if (options_.fit_intercept) weighted.add(-dot(roots_, weighted) / dot(roots_, roots_), roots_);
}

ExtendedVector Dual::weigh(const Matrix& matrix, Index column) const {
  const Index n = data_.rows();
  ExtendedVector cells(padded(n));
  matrix.read_columns({0, n}, {column, column + 1}, nullptr, cells.high.data(), 0);
  matrix.each_remainder({0, n}, {column, column + 1},
                        [&](Index i, Index /*j*/, double remainder) { cells.low[i] = remainder; });
  return weigh(cells,
               profile_.centre.high[column + (&matrix == &data_.y() ? data_.features() : 0)]);
}

ExtendedVector Dual::weigh(const ExtendedVector& cells, double centre) const {
  ExtendedVector weighted(data_.rows());
  for (Index i = 0; i < data_.rows(); ++i) {
    if (profile_.weights[i] > 0) weighted.set(i, roots_[i] * (cells[i] - centre));
  }
  remove_mean(weighted);
  return weighted;
}

ExtendedVector Dual::image(const Array& coef) const {
  const Index n = data_.rows();
  const auto multiply = [&](Range cols, double* sums) {
    data_.x().multiply({0, n}, cols, profile_.centre.high.data(), {coef.data(), 0, 1},
                       {sums, 0, 1});
  };
  const Array sums =
      sum_over_parts(data_.features(), data_.x().cells(), padded(n), pool_, multiply);
  return weigh(ExtendedVector(sums), 0);
}

ExtendedVector Dual::combine_rows(ExtendedVector amounts) const {
  const Index n = data_.rows();
  const Index p = data_.features();
  remove_mean(amounts);
  ExtendedVector weighted(padded(n));
  for (Index i = 0; i < n; ++i) weighted.set(i, amounts[i] * roots_[i]);
  ExtendedVector coef(p);
  if (precision_ == Precision::standard) {
    profile_.correlate(data_, {weighted.high.data(), 0, 1}, {coef.high.data(), 0, 1}, pool_);
  } else {
    pool_.split(p, 64, [&](Range cols) {
      const Index stride = vector_stride(n);
      Array cells(cols.size() * stride);
      data_.x().read_columns({0, n}, cols, nullptr, cells.data(), stride);
      for (Index j = 0; j < cols.size(); ++j) {
        double* vector = &cells[j * stride];
        for (Index i = 0; i < n; ++i) vector[i] = profile_.weights[i] > 0 ? vector[i] : 0;
        coef.set(cols.begin + j, dot({vector, nullptr}, weighted.from(0), n));
      }
      data_.x().each_remainder({0, n}, cols, [&](Index i, Index j, double remainder) {
        coef.set(cols.begin + j, coef[cols.begin + j] + weighted[i] * remainder);
      });
    });
  }
  for (Index j = 0; j < p; ++j) {
    if (scale_[j] != 1) coef.set(j, coef[j] * scale_[j] * scale_[j]);
  }
  return coef;
}

std::optional<Fit> Dual::solve() {
  const Index n = data_.rows();
  const Index p = data_.features();
  const double epsilon = std::max(std::ranges::min(std::span(profile_.epsilon).first(p)), kEpsilon);
  double offsets = 0;
  for (Index j = 0; j < p; ++j) {
    if (profile_.epsilon[j] != kExact) offsets += std::pow(profile_.centre.high[j] * scale_[j], 2);
  }
  const auto system_of = [&](const Symmetric& products) {
    System system{products, std::vector<double>(n, alpha_), {}, {}};
    for (Index i = 0; i < n; ++i) {
      const double squares = std::max(products(i, i).high, 0.0);
      system.constant.push_back(profile_.weights[i] == 0 || squares + alpha_ == 0);
      system.rounding.push_back(rounding_error(epsilon) *
                                std::sqrt(squares + profile_.weights[i] * offsets));
    }
    return system;
  };

  if (products_.size == 0) products_ = row_products(precision_);
  auto factor = Factor::in_double(system_of(products_), pool_);
  if (!factor) {
    if (precision_ == Precision::standard) products_ = row_products(Precision::extended);
    precision_ = Precision::extended;
    factor = Factor::extended(system_of(products_), pool_);
  }
  const bool least_squares = alpha_ == 0;
  if (least_squares && !border_.empty() && factor->rank() < profile_.rows) return std::nullopt;

  // The border columns solve a small system of their own, weighted by the inverse products.
  const Index count = std::ssize(border_);
  require_memory(3 * std::pow(count, 2), text("The system of ", count, " unpenalised columns"),
                 "Penalise more of them");
  std::vector<ExtendedVector> images;
  Symmetric small(count);
  System small_system{small, {}, std::vector<double>(count), std::vector<bool>(count)};
  for (Index a = 0; a < count; ++a) {
    const ExtendedVector column = weigh(data_.x(), border_[a]);
    images.push_back(factor->solve(column));
    for (Index b = 0; b <= a; ++b) small.set(a, b, dot(column, images[b]));
    small_system.ridge.push_back(penalty_weights_[border_[a]]);
    small_system.rounding[a] = 1e-9 * std::sqrt(small(a, a).high);  // the solves' own error
    pool_.poll();
  }
  const auto small_factor = count > 0 ? Factor::of(small_system, pool_) : nullptr;

  Fit fit;
  fit.rows = profile_.rows;
  fit.solver = Solver::cholesky;
  for (Index j = 0; j < p && least_squares; ++j) {
    if (!profile_.constant[j]) fit.collinear.push_back(j);
  }
  const Index present = std::ranges::count(profile_.constant, false);
  const Index rank = least_squares ? factor->rank() - (options_.fit_intercept ? 1 : 0) : present;
  if (rank == present) fit.collinear.clear();

  // Gives the coefficients for a weighted target, and leaves its residuals in its place.
  const auto regress = [&](ExtendedVector& residual) {
    ExtendedVector reachable = residual;
    for (Index i = 0; i < n; ++i) {
      if (products_(i, i).high + alpha_ == 0) reachable.set(i, 0.0);  // a row of zeros
    }
    factor->remove_null_part(reachable);
    ExtendedVector amounts = factor->solve(reachable);
    ExtendedVector own(count);
    if (small_factor) {
      for (Index a = 0; a < count; ++a) own.set(a, dot(images[a], reachable));
      own = small_factor->solve(own);
      small_factor->remove_null_part(own);
      for (Index a = 0; a < count; ++a) amounts.add(-own[a], images[a]);
    }
    residual.add(-1.0, reachable);
    residual.add(alpha_, amounts);
    ExtendedVector coef = combine_rows(amounts);
    for (Index a = 0; a < count; ++a) coef.set(border_[a], own[a]);
    return coef;
  };
  for (Index t = 0; t < data_.targets(); ++t) {
    ExtendedVector residual = weigh(data_.y(), t);
    const ExtendedVector coef = regress(residual);
    fit.targets.push_back(profile_.solution(t, coef, dot(residual, residual).high));
    fit.targets.back().rank = rank;
    pool_.poll();
  }
  if (!least_squares || rank == p) return fit;

  // What cannot be recovered of random coefficients, from their predictions, is a dependence.
  std::vector<Array> dependences;
  if (rank < present) {
    Array& missed = dependences.emplace_back(random_coefficients(profile_));
    ExtendedVector predictions = image(missed);
    add_scaled(missed, -1, regress(predictions).high);
  }
  fit.domain = domain_of(profile_, dependences, 1e-10 * std::sqrt(static_cast<double>(p)));
  return fit;
}

}  // namespace gramfit::detail

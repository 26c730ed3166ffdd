#include "solvers/dual.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/factor.hpp"
#include "penalty/penalty.hpp"
#include "problem/relations.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

/// A column goes in the border when its squares exceed a typical column's by this factor.
constexpr double kBorderRatio = 1e8;
/// Products in double-double keep 15 digits of an alpha that is smaller by this factor.
constexpr double kExtendedRatio = 1e15;
/// For least squares by the moments instead.
constexpr Index kAffordableColumns = 3000;

ExtendedVector filled(Index size, double value) {
  return ExtendedVector(std::vector<double>(size, value));
}

const Dataset& require_gram_memory(const Dataset& data, Precision precision, ThreadPool& pool) {
  const Index n = data.rows();
  const int workers = pool.workers(data.features() / 2048);
  require_memory(gram_memory(n, n, precision, workers) + std::pow(n, 2),
                 text("The cross-products of ", n, " rows"),
                 "Use the solver 'gd', which does without them");
  return data;  // NOLINT(bugprone-return-const-ref-from-parameter): never a temporary
}

}  // namespace

Dual::Dual(const Dataset& data, const Options& options, Precision precision, ThreadPool& pool,
           bool only_solves)
    : data_(require_gram_memory(data, precision, pool)),
      options_(options),
      precision_(precision),
      pool_(pool),
      profile_(data, options.fit_intercept, pool),
      columns_(data, profile_, options.fit_intercept, pool),
      alpha_(ridge_alpha(options.penalty, profile_.weight)),
      penalty_weights_(data.features(), 1),
      scale_(padded(data.features())) {
  if (alpha_ > 0)
    penalty_weights_ = ColumnPenalties::penalty_weights(options.penalty, profile_.variance).l2;
  choose_border(only_solves);
}

void Dual::choose_border(bool only_solves) {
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
  const auto typical = sizes.begin() + std::min<Index>(profile_.rows, std::ssize(sizes) - 1);
  std::ranges::nth_element(sizes, typical, std::greater{});
  const bool exact = only_solves && precision_ == Precision::extended;
  const double limit =
      std::max(kBorderRatio * std::max(*typical, alpha_), exact ? kExtendedRatio * alpha_ : 0);
  for (Index j = 0; j < data_.features(); ++j) {
    if (scale_[j] == 0 || profile_.squares[j] / penalty_weights_[j] <= limit) continue;
    border_.push_back(j);
    scale_[j] = 0;
  }
}

double Dual::null_eigenvalue() const {
  double trace = 0;
  for (Index j = 0; j < data_.features(); ++j) trace += profile_.squares[j] * scale_[j] * scale_[j];
  return trace > 0 ? trace / profile_.weight / static_cast<double>(profile_.rows) : 1;
}

Symmetric Dual::row_products() const {
  const Index n = data_.rows();
  const Index p = data_.features();
  Array shift(padded(p));
  std::copy_n(profile_.centre.high.begin(), p, shift.begin());
  for (Index j = 0; j < p && precision_ == Precision::extended; ++j)
    shift[j] = exact_shift(shift[j], std::sqrt(profile_.variance[j]));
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
  const auto locate = [&](Range cols, Index bytes, std::vector<const char*>& segments) {
    data_.x().locate({0, n}, cols, bytes, segments);
  };
  Symmetric products = gram({n, n, {0, p}, fill, locate}, precision_, pool_).shared;

  if (options_.fit_intercept) {
    // The shift was only near the mean, so finish the centring here.
    const ExtendedVector ones = filled(n, 1);
    const ExtendedVector weights(std::span(profile_.weights).first(n));
    const Extended total = dot(weights, ones);
    ExtendedVector means(n);
    means.add(1.0 / total, products * weights);
    means.add((dot(means, weights) / total + null_eigenvalue()) * -0.5, ones);
    products.add_outer(-1.0, means, ones);
    products.add_outer(-1.0, ones, means);
  }
  const ExtendedVector& roots = columns_.root_weights();
  for (Index i = 0; i < n && data_.weights() != nullptr; ++i) {
    for (Index j = 0; j <= i; ++j) products.set(i, j, products(i, j) * roots[i] * roots[j]);
  }
  return products;
}

System Dual::row_system() const {
  const Index p = data_.features();
  const double epsilon = std::max(std::ranges::min(std::span(profile_.epsilon).first(p)), kEpsilon);
  double offsets = 0;
  for (Index j = 0; j < p; ++j) {
    if (profile_.epsilon[j] != kExact) offsets += std::pow(profile_.centre.high[j] * scale_[j], 2);
  }
  System system{products_, std::vector<double>(data_.rows(), alpha_), {}, {}};
  for (Index i = 0; i < data_.rows(); ++i) {
    const double squares = std::max(products_(i, i).high, 0.0);
    system.constant.push_back(profile_.weights[i] == 0 || squares + alpha_ == 0);
    system.rounding.push_back(rounding_error(epsilon) *
                              std::sqrt(squares + profile_.weights[i] * offsets));
  }
  return system;
}

bool Dual::factor_rows(double alpha, std::optional<Index> solves) {
  alpha_ = alpha;
  if (products_.size == 0) products_ = row_products();
  // Least squares also solves for a null vector.
  if (solves) *solves += std::ssize(border_) + (alpha == 0 ? 1 : 0);
  // A round of refinement reads the data, at the cost of the products of about this many rows.
  constexpr Index kRowsPerRound = 60;
  const System system = row_system();
  const bool standard = precision_ == Precision::standard;
  const bool refines = solves && kRowsPerRound * *solves < data_.rows() &&
                       !(standard && data_.has_integers_beyond(kDoubleBits, {0, data_.rows()}));
  factor_.reset();
  auto factor = std::make_unique<DoubleFactor>(system);
  const bool serves =
      factor->factor(refines ? factor->least_regular() : Factor::kLeastEigenvalue, pool_);
  const bool well_conditioned = serves && factor->least_eigenvalue() > Factor::kLeastEigenvalue;
  factor_precision_ = well_conditioned ? Precision::standard : Precision::extended;
  rough_factor_ = serves && standard && !well_conditioned ? factor.get() : nullptr;
  if (serves) {
    factor_ = std::move(factor);
  } else if (factor.reset(); !standard) {
    factor_ = Factor::extended(system, pool_);
  }
  return factor_ != nullptr;
}

ExtendedVector Dual::solve_rows(const ExtendedVector& right) const {
  if (rough_factor_ == nullptr) return factor_->solve(right);
  return rough_factor_->solve(right, [this](const ExtendedVector& x) {
    ExtendedVector product = columns_.times_row_products(x, scale_);
    const ExtendedVector& roots = columns_.root_weights();
    if (options_.fit_intercept) product.add(dot(roots, x) * null_eigenvalue(), roots);
    return product;
  });
}

bool Dual::factor(double alpha, std::optional<Index> targets) {
  if (!factor_rows(alpha, targets)) return false;
  if (alpha == 0 && !border_.empty() && factor_->rank() < profile_.rows) return false;
  factor_border();
  return true;
}

void Dual::factor_border() {
  const Index count = std::ssize(border_);
  require_memory(3 * std::pow(count, 2), text("The system of ", count, " unpenalised columns"),
                 "Penalise more of them");
  solved_border_.assign(count, {});
  schur_ = Symmetric(count);
  std::vector<ExtendedVector> border(count);
  const Index n = data_.rows();
  pool_.split(count, rough_factor_ != nullptr ? count : ceil_div(400'000, n * n), [&](Range some) {
    for (Index a = some.begin; a < some.end; ++a) {
      border[a] = columns_.feature(border_[a]);
      solved_border_[a] = solve_rows(border[a]);
    }
  });
  pool_.split(count, ceil_div(400'000, count * n + 1), [&](Range some) {
    for (Index a = some.begin; a < some.end; ++a) {
      for (Index b = 0; b <= a; ++b) schur_.set(a, b, dot(border[a], solved_border_[b]));
    }
  });
  System bordered{schur_, {}, {}, std::vector<bool>(count)};
  for (Index a = 0; a < count; ++a) {
    bordered.ridge.push_back(penalty_weights_[border_[a]]);
    bordered.rounding.push_back(1e-9 * std::sqrt(schur_(a, a).high));  // the solves' own error
  }
  schur_factor_ = count > 0 ? Factor::of(bordered, pool_) : nullptr;
}

Dual::Unknowns Dual::regress(ExtendedVector& target) const {
  ExtendedVector in_range = target;
  for (Index i = 0; i < data_.rows(); ++i) {
    if (products_(i, i).high + alpha_ == 0) in_range.set(i, 0.0);  // a row of zeros
  }
  factor_->remove_null_part(in_range);
  const Index count = std::ssize(border_);
  ExtendedVector of_rows = solve_rows(in_range);
  ExtendedVector of_border(count);
  if (schur_factor_) {
    for (Index a = 0; a < count; ++a) of_border.set(a, dot(solved_border_[a], in_range));
    of_border = schur_factor_->solve(of_border);
    schur_factor_->remove_null_part(of_border);
    for (Index a = 0; a < count; ++a) of_rows.add(-of_border[a], solved_border_[a]);
  }
  target.add(-1.0, in_range);
  target.add(alpha_, of_rows);
  return {std::move(of_rows), std::move(of_border)};
}

ExtendedVector Dual::residuals(ExtendedVector target) const {
  regress(target);
  return target;
}

ExtendedVector Dual::coefficients(const Unknowns& unknowns) const {
  ExtendedVector coef = columns_.correlate(unknowns.of_rows, factor_precision_);
  for (Index j = 0; j < coef.size(); ++j) {
    if (scale_[j] != 1) coef.set(j, coef[j] * scale_[j] * scale_[j]);
  }
  for (Index a = 0; a < std::ssize(border_); ++a) coef.set(border_[a], unknowns.of_border[a]);
  return coef;
}

/// With dependent rows, the dual can take the rounding of a large column for data, where the
/// moments see a dependence among columns. So least squares gives way to them, if they are
/// affordable.
bool Dual::yields_to_moments() const {
  if (alpha_ > 0 || options_.route || data_.features() > kAffordableColumns) return false;
  const Index varying = std::ranges::count(profile_.constant, false);
  if (!factor_) return !border_.empty() && varying - std::ssize(border_) + 1 < profile_.rows;
  return factor_->rank() < profile_.rows &&
         (varying <= 2 * profile_.rows || !factor_->is_exactly_dependent());
}

Attempt<Fit> Dual::solve(double alpha) {
  if (yields_to_moments() || !factor(alpha, data_.targets()) || yields_to_moments()) return {};
  const Index p = data_.features();
  const Index varying = std::ranges::count(profile_.constant, false);
  const Index rank = alpha == 0 ? factor_->rank() - (options_.fit_intercept ? 1 : 0) : varying;
  Fit fit{.rows = profile_.rows};
  for (Index j = 0; j < p && rank < varying; ++j) {
    if (!profile_.constant[j]) fit.collinear.push_back(j);
  }
  fit.targets.resize(data_.targets());
  pool_.split(data_.targets(), std::max<Index>(ceil_div(100'000, data_.rows() * p), 4),
              [&](Range some) {
                for (Index t = some.begin; t < some.end; ++t) {
                  ExtendedVector residual = columns_.target(t);
                  const ExtendedVector coef = coefficients(regress(residual));
                  fit.targets[t] = profile_.solution(t, coef, dot(residual, residual).high);
                  fit.targets[t].rank = rank;
                  pool_.poll();
                }
              });
  if (alpha == 0 && !options_.fit_intercept) {
    const ExtendedVector left = residuals(columns_.root_weights());
    fit.centred = dot(left, left).high <= 1e-20 * profile_.weight;
  }
  if (alpha == 0 && rank < p) {
    // Random coefficients minus the fit to their own predictions give a null vector.
    std::vector<Array> null_vectors;
    if (rank < varying) {
      Array& coef = null_vectors.emplace_back(random_coefficients(profile_));
      // Dependent rows are a sign of indicators, some of which may take part in no dependence.
      const bool exact = factor_->rank() < profile_.rows &&
                         !data_.has_integers_beyond(kDoubleBits, {0, data_.rows()});
      ExtendedVector fitted = exact ? columns_.exact_predictions(coef) : columns_.predictions(coef);
      add_scaled(coef, -1, coefficients(regress(fitted)).high);
      std::erase_if(fit.collinear, [&](Index j) {
        return exact && std::abs(coef[j]) * std::sqrt(profile_.squares[j]) < 1e-10;
      });
    }
    fit.domain = domain_of(profile_, null_vectors, 1e-10 * std::sqrt(static_cast<double>(p)));
  }
  return {std::move(fit), 0};
}

}  // namespace gramfit::detail

#include "inference/regression.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "gramfit/metrics.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {

Regression::Regression(std::shared_ptr<const MomentsData> centred_sums, bool intercept,
                       ThreadPool& pool, std::vector<double> rounding)
    : centred(std::move(centred_sums)),
      intercept(intercept),
      sums(*centred, intercept, std::move(rounding)) {
  require_observations(centred->rows);
  const std::vector<bool> constant = sums.constant();
  const auto factor = sums.factor({}, pool);
  for (Index t = 0; t < sums->targets(); ++t) {
    factor->remove_null_part(coefs.emplace_back(factor->solve(sums->xy[t])));
    rss.push_back(std::max(sums->residual_squares(t, coefs[t]).high, 0.0));
    pool.poll();
  }
  find_basis(*factor, constant, pool);
  describe_terms(*factor, constant);
  implicit_intercept = !intercept && rank() > 0 && sums.spans_constant(*factor);
}

void Regression::find_basis(const Factor& factor, const std::vector<bool>& constant,
                            ThreadPool& pool) {
  const Index p = sums->features();
  std::vector<Remainder> remainders(p);
  pool.split(p, ceil_div(2'000'000, p * p), [&](Range columns) {
    for (Index j = columns.begin; j < columns.end; ++j) {
      if (!constant[j]) remainders[j] = factor.remainder(j);
    }
  });
  const double root_weight = std::sqrt(sums->weight.high);
  for (Index j = 0; j < p; ++j) {
    auto& [combination, length, independent] = remainders[j];
    if (independent) {
      basis.add(std::move(combination), 1, *sums);
    } else if (!constant[j]) {
      double spread = 0;
      for (Index k = 0; k <= j; ++k) {
        spread += std::abs(combination.high[k]) * std::sqrt(sums->xx(k, k).high) / root_weight;
      }
      slack_.push_back({spread, 8 * length / root_weight + 1e-13 * spread});
      dependences.add(std::move(combination), spread * root_weight, *sums);
    }
  }
}

void Regression::describe_terms(const Factor& factor, const std::vector<bool>& constant) {
  const Index first = intercept ? 1 : 0;
  const Index p = sums->features();
  spreads.resize(first + p);
  obstacles.resize(first + p, Obstacle::none);
  for (Index i = 0; i < rank(); ++i) {
    const Array& factors = basis[i].high;
    for (Index j = 0; j < std::ssize(factors); ++j) spreads[first + j] += factors[j] * factors[j];
  }
  for (const Index j : factor.collinear()) obstacles[first + j] = Obstacle::collinear;
  for (Index j = 0; j < p; ++j) {
    if (!constant[j]) continue;
    obstacles[first + j] = Obstacle::constant;
    constants_.push_back(j);
  }
  if (intercept) {  // which is the prediction for a row of zeros
    const ExtendedVector origin = loadings(0);
    spreads[0] = dot(origin, origin).high;
    for (Index d = 0; d < dependences.size(); ++d) {
      const double value = dot(dependences[d], sums->mean).high;
      if (!satisfies(d, value, spreads[0], 0)) obstacles[0] = Obstacle::collinear;
    }
  }
  for (double& spread : spreads) spread = std::sqrt(spread);
}

void Regression::require_columns(Index count) const {
  if (count == sums->features()) return;
  refuse(Subject{"X"}, "has ", count, " columns, but the model has ", sums->features());
}

Regression::Tolerances Regression::tolerances(std::span<const double> epsilon) const {
  const double coarsest =
      std::max({std::ranges::max(epsilon), std::ranges::max(sums->epsilon), kLastDigit});
  // An exact column's mean, however large, puts no error in its cells but that of the new type.
  const auto error = [&](Index j) {
    const double size = std::abs(sums->mean.high[j]);
    return 4 * (sums->epsilon[j] == kExact ? coarsest + epsilon[j] * size : coarsest * size);
  };
  Tolerances result;
  for (Index d = 0; d < dependences.size(); ++d) {
    double total = 32 * coarsest * slack_[d].spread;  // as in an outlying row
    for (Index j = 0; j < dependences[d].size(); ++j) {
      total += std::abs(dependences[d].high[j]) * error(j);
    }
    result.of_dependences.push_back(total);
  }
  for (const Index j : constants_) result.of_constants.push_back(error(j));
  return result;
}

bool Regression::satisfies(Index dependence, double value, double variance,
                           double tolerances) const {
  const double distance = std::sqrt(variance * sums->weight.high);
  return std::abs(value) <= tolerances + slack_[dependence].drift * (1 + distance);
}

bool Regression::is_estimable(const RowBlock& block, const VectorBuffer& values, Index i,
                              double variance, const Tolerances& tolerances) const {
  for (Index d = 0; d < dependences.size(); ++d) {
    if (!satisfies(d, values[d][i], variance, tolerances.of_dependences[d])) return false;
  }
  for (Index c = 0; c < std::ssize(constants_); ++c) {
    const Index j = constants_[c];
    if (std::abs(block.high[j][i] - sums->mean.low[j]) > tolerances.of_constants[c]) return false;
  }
  return true;
}

ExtendedVector Regression::loadings(Index term) const {
  const Index column = term - (intercept ? 1 : 0);
  ExtendedVector result(dimension());
  for (Index i = 0; i < rank(); ++i) {
    if (column < 0) {
      result.set(i, -dot(basis[i], sums->mean));
    } else if (column < basis[i].size()) {
      result.set(i, basis[i][column]);
    }
  }
  if (column < 0) result.set(rank(), 1 / std::sqrt(sums->weight.high));
  return result;
}

Combinations Regression::residual(Index target) const {
  const Index p = sums->features();
  ExtendedVector factors(p + target + 1);
  factors.add(0, p, -1.0, coefs[target].from(0));
  factors.set(p + target, 1.0);
  Combinations result;
  result.add(std::move(factors), std::sqrt(rss[target]), *sums);
  return result;
}

void Regression::coordinates(const Combinations& other, const RowBlock& block,
                             const MutableVectors& out) const {
  other.apply(block, out);
  if (!intercept) return;
  std::fill_n(out.high + other.size() * out.stride, block.length, 1 / std::sqrt(sums->weight.high));
}

ExtendedVector Regression::coefficients(Index target) const {
  ExtendedVector result(std::ssize(obstacles));
  result.add(intercept ? 1 : 0, sums->features(), 1.0, coefs[target].from(0));
  if (intercept) result.set(0, sums->target_mean(target) - dot(coefs[target], sums->mean));
  return result;
}

std::vector<ExtendedVector> Regression::undetermined() const {
  const Index first = intercept ? 1 : 0;
  const Index terms = std::ssize(obstacles);
  std::vector<ExtendedVector> directions;
  for (Index d = 0; d < dependences.size(); ++d) {
    ExtendedVector& direction = directions.emplace_back(terms);
    for (Index j = 0; j < dependences[d].size(); ++j) {
      // A smaller part in the dependence is rounding.
      const double part = std::abs(dependences[d].high[j]) * std::sqrt(sums->xx(j, j).high);
      if (obstacle_of(j) == Obstacle::collinear &&
          part > slack_[d].drift * std::sqrt(sums->weight.high)) {
        direction.set(first + j, dependences[d][j]);
      }
    }
    const Extended mean = dot(dependences[d], sums->mean);
    if (intercept && !satisfies(d, mean.high, spreads[0] * spreads[0], 0)) direction.set(0, -mean);
  }
  for (const Index j : constants_) directions.emplace_back(terms).set(first + j, 1.0);
  return directions;
}

double Regression::accuracy_of_undetermined() const {
  double worst = 0;
  for (const Slack& slack : slack_) worst = std::max(worst, 10 * slack.drift / slack.spread);
  return worst;
}

Summary Regression::summary(Index target, Index absorbed) const {
  Summary s{.coef = coefficients(target).rounded(), .obstacles = obstacles, .rows = sums->rows};
  s.centred = intercept || implicit_intercept;
  s.df_model = rank() - (implicit_intercept ? 1 : 0);
  s.df_test = s.df_resid = std::max<Index>(s.rows - dimension() - absorbed, 0);
  const auto n = static_cast<double>(s.rows);
  const auto parameters = static_cast<double>(dimension() + absorbed);
  const double freedom = s.df_resid > 0 ? static_cast<double>(s.df_resid) : kNaN;

  const MomentsData& total = s.centred ? *centred : *sums;
  const bool flat = is_constant(total.yy.high[target], total.target_mean(target).high,
                                total.weight.high, total.target_epsilon[target]);
  s.exact = flat || is_exact(target);
  s.rss = s.df_resid > 0 && !flat ? rss[target] : 0;
  s.tss = flat ? 0 : total.yy.high[target];
  // The difference of the other two would lose the digits of a weak fit.
  s.ess =
      s.rss <= s.tss / 2 ? s.tss - s.rss : std::max(dot(coefs[target], total.xy[target]).high, 0.0);
  s.sigma = std::sqrt(s.rss / freedom);
  set_scores(s);
  const double deviance = n * (std::log(2 * std::numbers::pi * s.rss / n) + 1) - sums->log_weight;
  s.log_likelihood = s.df_resid > 0 ? -deviance / 2 : kNaN;
  s.aic = -2 * s.log_likelihood + 2 * parameters;
  s.bic = -2 * s.log_likelihood + std::log(n) * parameters;

  std::vector<double> errors = spreads;
  for (double& error : errors) error *= s.sigma;
  set_errors(s, errors);
  return s;
}

bool Regression::is_exact(Index target) const {
  const Index p = sums->features();
  const MomentsData& about_mean = *centred;
  // The squares of the errors in one term of the residuals.
  const auto noise = [&](Index j, double factor, Extended squares, double epsilon) {
    if (sums.is_derived()) return std::pow(factor * sums.rounding(j), 2);
    const double spread = factor * std::sqrt(squares.high);
    const double offset = factor * about_mean.mean.high[j] * std::sqrt(about_mean.weight.high);
    return std::pow(kLastDigit * (intercept ? spread : std::hypot(spread, offset)), 2) +
           std::pow(rounding_error(epsilon) * std::hypot(spread, offset), 2);
  };
  double rounding = noise(p + target, 1, about_mean.yy[target], about_mean.target_epsilon[target]);
  for (Index j = 0; j < p; ++j) {
    rounding += noise(j, coefs[target].high[j], about_mean.xx(j, j), about_mean.epsilon[j]);
  }
  return rss[target] <= rounding;
}

void set_scores(Summary& s) {
  s.r2 = s.tss > 0 ? s.ess / s.tss : 1;
  s.adjusted_r2 = adjusted_r2(s.r2, s.rows - (s.centred ? 1 : 0), s.df_resid);
  const bool testable = s.df_model > 0 && s.df_resid > 0 && !s.exact;
  s.f = testable
            ? s.ess / static_cast<double>(s.df_model) / (s.rss / static_cast<double>(s.df_resid))
            : kNaN;
}

std::shared_ptr<EstimatesData> classical_estimates(const Summary& summary) {
  auto estimates = std::make_shared<EstimatesData>();
  estimates->standard_error = summary.standard_error;
  estimates->scale = summary.sigma;
  estimates->exact = summary.exact;
  estimates->df = summary.df_resid;
  return estimates;
}

Summary classical_summary(const std::shared_ptr<const Regression>& model, Index target,
                          Index absorbed) {
  Summary summary = model->summary(target, absorbed);
  auto estimates = classical_estimates(summary);
  estimates->coef = model->coefficients(target);
  estimates->dimension = model->dimension();
  estimates->loadings = [model](Index term) { return model->loadings(term); };
  estimates->undetermined = [model] { return model->undetermined(); };
  estimates->tolerance = model->accuracy_of_undetermined();
  summary.estimates = Estimates(std::move(estimates));
  return summary;
}

void set_errors(Summary& summary, const std::vector<double>& errors) {
  summary.standard_error = errors;
  summary.t.resize(errors.size());
  for (Index j = 0; j < std::ssize(errors); ++j) {
    if (summary.obstacles[j] != Obstacle::none) summary.standard_error[j] = kNaN;
    summary.t[j] = summary.exact ? kNaN : summary.coef[j] / summary.standard_error[j];
  }
}

}  // namespace gramfit::detail

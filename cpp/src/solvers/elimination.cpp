#include "solvers/elimination.hpp"

#include <algorithm>
#include <cmath>

#include "penalty/penalty.hpp"
#include "problem/model_moments.hpp"
#include "problem/relations.hpp"
#include "solvers/normal_equations.hpp"

namespace gramfit::detail {
namespace {

/// The fraction of a level's mean residual that its coefficient takes.
Extended shrinkage(Extended weight, double ridge) { return weight / (weight + ridge); }

/// A system of the reduced products, with the rounding and the constants of the whole columns.
System system_of(const MomentsData& rest, bool fit_intercept, const Symmetric& products) {
  const ModelMoments whole(rest, fit_intercept);
  const System own = whole.system({});
  return {products, own.ridge, own.rounding, own.constant};
}

class Elimination {
 public:
  Elimination(const LevelMoments& moments, const Penalty& penalty, bool fit_intercept,
              ThreadPool& pool)
      : moments_(moments),
        levels_(moments.sums.features),
        statistics_(moments.statistics(fit_intercept)),
        ridge_(ColumnPenalties(penalty, statistics_.weight, statistics_.variance).l2),
        fit_intercept_(fit_intercept),
        complement_(schur_complement(moments, level_ridge(), pool)),
        reduced_(complement_, fit_intercept),
        system_(system_of(moments.rest, fit_intercept, reduced_->xx)) {
    for (Index j = 0; j < rest(); ++j) {
      const Index at = moments.position(j);
      statistics_.constant[at] = system_.constant[j];
      system_.ridge[j] = ridge_[at];
      // The complement is a difference, so even exact integers leave rounding in it.
      const double rounding = system_.rounding[j] =
          std::max(system_.rounding[j], kLastDigit * std::sqrt(statistics_.squares[at]));
      if (system_.constant[j] || reduced_->xx(j, j).high + ridge_[at] > rounding * rounding)
        continue;
      system_.constant[j] = true;
      absorbed_.push_back(j);
    }
  }

  /// False if moments in this precision do not determine the solution.
  bool factor(Precision precision, ThreadPool& pool) {
    if (precision == Precision::extended) {
      factor_ = Factor::of(system_, pool);
      return true;
    }
    double least_fraction = absorbed_.empty() ? 1 : 0;  // of a column's squares that is left
    for (Index j = 0; j < rest(); ++j) {
      if (system_.constant[j]) continue;
      const double all = statistics_.squares[moments_.position(j)] + system_.ridge[j];
      least_fraction = std::min(least_fraction, (reduced_->xx(j, j).high + system_.ridge[j]) / all);
    }
    if (least_fraction < Factor::kLeastEigenvalue) return false;
    factor_ = Factor::in_double(system_, pool, Factor::kLeastEigenvalue / least_fraction);
    return factor_ != nullptr;
  }

  [[nodiscard]] Attempt<Fit> solve(Precision precision, bool is_least_squares) const {
    const std::vector<Array> dependences = null_vectors();
    const std::vector<ExtendedVector> null_space = orthonormal(dependences);
    Attempt<Fit> result{{.rows = statistics_.rows}, 0};
    Fit& fit = result.answer;
    for (Index j = 0; j < statistics_.features(); ++j) {
      if (std::ranges::any_of(dependences, [j](const Array& v) { return v[j] != 0; }))
        fit.collinear.push_back(j);
    }
    const Index rank = std::ranges::count(statistics_.constant, false) - std::ssize(dependences);
    if (is_least_squares && rank < statistics_.features())
      fit.domain = domain_of(statistics_, dependences);

    for (Index t = 0; t < statistics_.targets(); ++t) {
      const ExtendedVector of_rest = factor_->solve(reduced_->xy[t]);
      ExtendedVector coef = back_substitute(of_rest, t);
      Extended rss = reduced_->residual_squares(t, of_rest);  // with the levels' penalty
      for (Index j = levels_.begin; j < levels_.end; ++j) rss -= coef[j] * coef[j] * ridge_[j];
      const double terms = moments_.rest.yy.high[t] + moments_.rest.squared_terms(of_rest.high);
      if (precision == Precision::standard && rss.high < kLeastResidualFraction * terms) return {};
      for (const ExtendedVector& unit : null_space) coef.add(-dot(unit, coef), unit);
      fit.targets.push_back(statistics_.solution(t, coef, std::max(rss.high, 0.0)));
      fit.targets.back().rank = rank;
    }
    return result;
  }

  /// For least squares without an intercept.
  [[nodiscard]] bool spans_constant() const { return reduced_.spans_constant(*factor_); }

 private:
  static constexpr Index kNoTarget = -1;

  [[nodiscard]] Index rest() const { return moments_.rest.features(); }

  /// A level that is constant has no coefficient, as if its ridge were infinite.
  std::span<const double> level_ridge() {
    for (Index j = levels_.begin; j < levels_.end; ++j) {
      if (statistics_.constant[j]) ridge_[j] = kMaxPenalty;
    }
    return std::span(ridge_).subspan(levels_.begin, levels_.size());
  }

  /// All the coefficients, given those of the rest: each level's is its shrunk mean residual.
  [[nodiscard]] ExtendedVector back_substitute(const ExtendedVector& of_rest, Index target) const {
    const auto residual = [&](const ExtendedVector& row) {
      return (target == kNoTarget ? Extended() : row[rest() + target]) - dot(of_rest, row);
    };
    ExtendedVector row = moments_.rest.mean;
    row.add(-1.0, reduced_->mean);
    const Extended offset = residual(row);
    ExtendedVector coef(statistics_.features());
    for (Index j = 0; j < rest(); ++j) coef.set(moments_.position(j), of_rest[j]);
    for (Index j = levels_.begin; j < levels_.end; ++j) {
      if (statistics_.constant[j]) continue;
      const Index level = j - levels_.begin;
      moments_.deviation(level, row);
      coef.set(j, (residual(row) + offset) * shrinkage(moments_.sums.weight(level), ridge_[j]));
    }
    return coef;
  }

  /// A basis of the combinations of X's centred columns that are zero to within rounding.
  [[nodiscard]] std::vector<Array> null_vectors() const {
    std::vector<Array> vectors = factor_->dependences();
    for (const Index j : absorbed_) vectors.emplace_back(rest())[j] = 1;
    for (Array& vector : vectors) {
      double noise = 0;  // in a level's mean of the combination
      for (Index j = 0; j < rest(); ++j) noise += std::abs(vector[j]) * system_.rounding[j];
      noise *= 8 / std::sqrt(statistics_.weight);
      vector = back_substitute(ExtendedVector(vector), kNoTarget).high;
      for (Index j = levels_.begin; j < levels_.end; ++j) {
        if (std::abs(vector[j]) <= noise) vector[j] = 0;
      }
    }
    if (fit_intercept_ && complement_.weight.high == 0) {  // the levels add up to the intercept
      Array& ones = vectors.emplace_back(statistics_.features());
      for (Index j = levels_.begin; j < levels_.end; ++j) ones[j] = statistics_.constant[j] ? 0 : 1;
    }
    return vectors;
  }

  /// Modified Gram-Schmidt.
  static std::vector<ExtendedVector> orthonormal(std::span<const Array> vectors) {
    std::vector<ExtendedVector> basis;
    for (const Array& each : vectors) {
      ExtendedVector vector(each);
      for (const ExtendedVector& unit : basis) vector.add(-dot(unit, vector), unit);
      basis.emplace_back(vector.size()).add(1.0 / sqrt(dot(vector, vector)), vector);
    }
    return basis;
  }

  const LevelMoments& moments_;
  Range levels_;
  Statistics statistics_;
  std::vector<double> ridge_;
  bool fit_intercept_;
  MomentsData complement_;
  ModelMoments reduced_;
  System system_;
  /// The features of the rest that do not vary within levels.
  std::vector<Index> absorbed_;
  std::unique_ptr<Factor> factor_;
};

}  // namespace

MomentsData schur_complement(const LevelMoments& moments, std::span<const double> ridge,
                             ThreadPool& pool) {
  const LevelSums& sums = moments.sums;
  MomentsData result = moments.rest;
  result.weight = 0.0;
  ExtendedVector deviation(result.mean.size());
  ExtendedVector total(deviation.size());
  for (Index l = 0; l <= sums.levels(); ++l) {
    const Extended weight = sums.weight(l);
    if (weight.high == 0) continue;
    moments.deviation(l, deviation);
    const double own = l == sums.levels() ? kMaxPenalty : ridge.empty() ? 0 : ridge[l];
    const Extended taken = shrinkage(weight, own);
    const Extended kept = own < kMaxPenalty ? taken * own : weight;
    result.add_outer(-weight * taken, deviation, deviation);
    total.add(kept, deviation);
    result.weight += kept;
    if (l % 256 == 0) pool.poll();
  }
  ExtendedVector mean = result.mean;
  if (result.weight.high > 0) {
    result.add_outer(-1.0 / result.weight, total, total);
    mean.add(1.0 / result.weight, total);
  }
  for (Index j = 0; j < mean.size(); ++j) {  // no more than rounding may be left of a column
    if (result.squares(j).high <= kLastDigit * kLastDigit * moments.rest.squares(j).high)
      result.make_constant(j);
  }
  result.mean = std::move(mean);
  return result;
}

Attempt<Fit> solve_by_elimination(const LevelMoments& moments, Precision precision,
                                  const Options& options, ThreadPool& pool) {
  // Whether the other columns span the baseline's rows is lost in the rounding of double.
  const bool has_baseline = moments.sums.weight(moments.sums.levels()).high > 0;
  if (has_baseline && !options.fit_intercept && precision == Precision::standard) return {};
  Elimination system(moments, options.penalty, options.fit_intercept, pool);
  if (!system.factor(precision, pool)) return {};
  Attempt<Fit> result = system.solve(precision, is_least_squares(options.penalty));
  if (options.fit_intercept || !is_accepted(result.error)) return result;

  Elimination unpenalised(moments, {}, false, pool);
  if (!unpenalised.factor(precision, pool)) return {};
  result.answer.centred = unpenalised.spans_constant();
  const Statistics centred = moments.statistics(true);
  for (Index t = 0; result.answer.centred && t < centred.targets(); ++t)
    result.answer.targets[t].tss = centred.total_squares(t);
  return result;
}

}  // namespace gramfit::detail

#include "fit/domain.hpp"

#include <algorithm>
#include <cmath>

#include "data/matrix.hpp"
#include "moments/components.hpp"
#include "penalty/penalty.hpp"
#include "problem/model_moments.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace gramfit {
namespace detail {
namespace {

/// In standard deviations: the limit for a noise column whose effect tests as significant.
constexpr double kFarthest = 1e7;

Index largest_in(std::span<const double> values) {
  return std::ranges::max_element(values, {}, [](double v) { return std::abs(v); }) -
         values.begin();
}

/// The largest feature, beside which others may be rounding.
struct Largest {
  explicit Largest(const MomentsData& sums) {
    for (Index j = 0; j < sums.features(); ++j) {
      if (sums.xx(j, j).high <= squares) continue;
      squares = sums.xx(j, j).high;
      centred = sums.weight.high * std::pow(sums.mean.high[j], 2) < 0.1 * squares;
    }
  }

  /// A sum of squares so small that rounding in a calculation on this feature could make it.
  [[nodiscard]] double noise_floor(double epsilon) const {
    if (epsilon <= kEpsilon) return 1e-20 * squares;
    return (centred ? 1e-10 : 1e-12) * squares;
  }

  double squares = 0;
  /// As a first principal component is, which is a reason for more suspicion.
  bool centred = false;
};

std::vector<Index> tiny_columns(const MomentsData& sums, const Largest& largest) {
  std::vector<Index> found;
  for (Index j = 0; j < sums.features(); ++j) {
    const double squares = sums.xx(j, j).high;
    const double total = sums.weight.high * sums.mean.high[j];
    const double about_zero = squares + total * sums.mean.high[j];
    const bool indicator = std::abs(about_zero - total) <= 1e-9 * total;
    const double floor = largest.noise_floor(sums.epsilon[j]);
    if (about_zero < floor && !indicator && sums.epsilon[j] != kExact) {
      found.push_back(j);
    }
  }
  return found;
}

/// An inexact eigensolver spreads a null direction over several components. None is then noise, but
/// a combination of them is. One step of inverse iteration finds it; empty if there is none.
std::vector<double> tiny_combination(const MomentsData& sums, const Factor& factor, double floor) {
  const Index p = sums.features();
  Array start = random_vector(p, 0);
  for (Index j = 0; j < p; ++j) start[j] *= std::sqrt(sums.xx(j, j).high);
  std::vector<double> factors = factor.solve(ExtendedVector(start)).rounded();
  const double greatest = std::abs(factors[largest_in(factors)]);
  double terms = 0;
  double offsets = 0;
  for (Index j = 0; j < p; ++j) {
    factors[j] /= greatest;
    terms += factors[j] * sums.xx(j, j).high * factors[j];
    offsets += sums.weight.high * std::pow(factors[j] * sums.mean.high[j], 2);
  }
  const ExtendedVector combination(factors);
  const double squares = dot(combination, sums.xx * combination).high;
  // Raw powers cancel too, but unlike components they are far from centred.
  if (squares < std::min(floor, 1e-4 * terms) && offsets < 0.1 * terms) return factors;
  return {};
}

void refuse_beyond_limit(const MatrixView& view, const Matrix& x, const Domain::Faint& noise,
                         const Execution& execution) {
  require(noise.column >= 0 && noise.column < x.cols(), Subject{"X"}, "has no column ",
          noise.column);
  Array cells(padded(x.rows()));
  x.read_columns({0, x.rows()}, {noise.column, noise.column + 1}, nullptr, cells.data(), 0);
  const bool alone = noise.factors.empty();
  std::vector<double> values(alone ? 0 : x.rows());
  const double zero = 0;
  if (!alone) predict(view, Predictor{noise.factors, {&zero, 1}}, values, execution);
  for (Index i = 0; i < x.rows(); ++i) {
    if (!(std::abs(alone ? cells[i] : values[i]) > noise.limit)) continue;
    refuse_value(BadValue::Argument::x, i, noise.column, text(cells[i]),
                 text("In the fit that column ",
                      alone ? "was far smaller, as if it were"
                            : "followed from the others, as here it does not, but for",
                      " rounding noise. Fit without it; after PCA, keep fewer components"));
  }
}

}  // namespace

void find_noise_columns(Fit& fit, const Options& options, const Factor* factor, ThreadPool& pool) {
  if (!fit.moments) return;
  const MomentsData& sums = *fit.moments->sums();
  const Largest largest(sums);
  std::vector<Index> columns = tiny_columns(sums, largest);
  std::erase_if(columns, [&](Index j) {  // a penalty may have made it harmless
    return std::ranges::all_of(fit.targets, [&](const Solution& model) {
      return model.coef[j] * sums.xx(j, j).high * model.coef[j] <= 1e-20 * model.tss;
    });
  });
  // Fitting noise takes a huge coefficient, so an ordinary fit needs no second factorisation.
  const auto rows = static_cast<double>(fit.rows);
  const double floor = largest.noise_floor(sums.epsilon[0]);
  const bool huge =
      largest.centred && std::ranges::any_of(fit.targets, [&](const Solution& model) {
        return std::pow(model.coef[largest_in(model.coef)], 2) * floor > 1e-4 * model.tss / rows;
      });
  if (columns.empty() && !huge) return;

  const ModelMoments seen(sums, options.fit_intercept);
  const auto own = factor == nullptr ? seen.factor(options.penalty, pool, 1) : nullptr;
  if (own) factor = own.get();
  const std::vector<bool> constant = seen.constant();
  // `effect` gives a model's coefficient, and `spread` is its standard error over sigma.
  const auto add = [&](Domain::Faint noise, double mean, double squares, double spread,
                       const auto& effect) {
    const bool significant = std::ranges::any_of(fit.targets, [&](const Solution& model) {
      const double freedom = std::max(rows - static_cast<double>(model.rank) - 1, 1.0);
      return std::abs(effect(model)) > kCriticalT * spread * std::sqrt(model.rss / freedom);
    });
    if (significant && !largest.centred) return;
    // No fitted row of the mean weight is more than sqrt(rows) deviations out.
    const double deviations = significant ? kFarthest : std::max(4 * std::sqrt(rows), 100.0);
    noise.limit = std::abs(mean) + deviations * std::sqrt(squares / sums.weight.high);
    (fit.domain ? *fit.domain : fit.domain.emplace()).faint.push_back(std::move(noise));
  };
  for (const Index j : columns) {
    add({.column = j}, sums.mean.high[j], sums.xx(j, j).high,
        constant[j] ? 0 : factor->deviation(j),
        [j](const Solution& model) { return model.coef[j]; });
  }
  const std::vector<double> factors = tiny_combination(sums, *factor, floor);
  if (factors.empty()) return;
  const ExtendedVector combination(factors);
  const ExtendedVector cross = sums.xx * combination;
  const double squares = dot(combination, cross).high;
  if (squares <= 0) return;
  add({.column = largest_in(factors), .factors = factors}, dot(combination, sums.mean).high,
      squares, std::sqrt(squares),
      [&](const Solution& model) { return dot(ExtendedVector(model.coef), cross).high; });
}

}  // namespace detail

std::vector<Index> undetermined_rows(const MatrixView& x, const Domain& domain,
                                     const Execution& execution) {
  const auto matrix = detail::Matrix::of(x);
  for (const Domain::Faint& noise : domain.faint) {
    detail::refuse_beyond_limit(x, *matrix, noise, execution);
  }
  if (domain.factors.empty()) return {};
  std::vector<double> values(x.rows());
  predict(x, Predictor{domain.factors, {&domain.offset, 1}, {&domain.correction, 1}}, values,
          execution);
  // Small integers are multiplied in double, and large ones exactly.
  const std::vector<double> epsilon = matrix->epsilon();
  double coarsest =
      matrix->has_integers_beyond(detail::kLargeBits, {0, x.rows()}) ? 0 : detail::kEpsilon;
  for (Index j = 0; j < x.cols(); ++j) {
    if (domain.factors[j] != 0) coarsest = std::max(coarsest, epsilon[j]);
  }
  std::vector<Index> rows;
  for (Index i = 0; i < x.rows(); ++i) {
    if (std::abs(values[i]) > domain.tolerance + 2 * coarsest * domain.size) rows.push_back(i);
  }
  return rows;
}

}  // namespace gramfit

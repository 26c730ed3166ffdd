#include "fit/reweighting.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "data/products.hpp"
#include "fit/solve.hpp"

namespace gramfit::detail {
namespace {

constexpr double kHuberThreshold = 1.345;
constexpr double kBisquareThreshold = 4.685;
constexpr double kNormalQuartile = 0.6744897501960817;
constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();
/// The relative error that a solve and a product leave in the fitted values.
constexpr double kArithmetic = 1e-13;
/// The bisquare keeps this share of Huber's weight, so that a coefficient all of whose rows it
/// rejects stays where Huber's loss puts it.
constexpr double kTrace = 1e-12;
/// Any multiple of the reweighted step below 2 lowers the loss.
constexpr double kLongestStride = 1.5;

/// The weighted median of the magnitudes: that of the rows repeated, if the weights are whole.
double median_magnitude(const Array& values, const Array& weights) {
  // A histogram of the leading bits leaves only a few values to sort.
  const Index n = std::ssize(values);
  const int bits = n > 2000 ? 17 : 0;
  const auto bin = [&](Index i) {
    return static_cast<Index>(std::bit_cast<std::uint64_t>(std::abs(values[i])) >> (63 - bits));
  };
  std::vector<double> below((Index{1} << bits) + 1);
  for (Index i = 0; i < n; ++i) below[bin(i) + 1] += weights[i];
  std::partial_sum(below.begin(), below.end(), below.begin());
  const double lower = below.back() * (0.5 - 1e-11);  // a tie must survive rounding
  const double upper = below.back() * (0.5 + 1e-11);
  const Index first = std::ranges::lower_bound(below, lower) - below.begin() - 1;
  const Index last = std::ranges::lower_bound(below, upper) - below.begin() - 1;
  if (first < 0) return 0;
  std::vector<std::pair<double, double>> middle;
  for (Index i = 0; i < n; ++i) {
    if (static_cast<std::uint64_t>(bin(i) - first) <= static_cast<std::uint64_t>(last - first) &&
        weights[i] > 0) {
      middle.emplace_back(std::abs(values[i]), weights[i]);
    }
  }
  std::ranges::sort(middle, {}, &std::pair<double, double>::first);
  const auto reaching = [&](double wanted) {
    double total = below[first];
    for (const auto& [value, weight] : middle) {
      total += weight;
      if (total >= wanted) return value;
    }
    return middle.back().first;
  };
  return (reaching(lower) + reaching(upper)) / 2;
}

/// A loss, as functions of a residual's magnitude over the threshold.
struct Shape {
  Loss loss;
  double threshold;

  [[nodiscard]] double weight(double u) const {
    const double huber = 1 / std::max(u, 1.0);
    const double inside = std::max(1 - u * u, 0.0);
    return loss == Loss::huber ? huber : std::max(inside * inside, kTrace * huber);
  }
  /// The second derivative.
  [[nodiscard]] double curvature(double u) const {
    const double inside = u <= 1 ? 1 : 0;
    const double square = std::min(u * u, 1.0);
    return loss == Loss::huber ? inside : (1 - square) * (1 - 5 * square);
  }
};

class Reweighting {
 public:
  Reweighting(const Dataset& data, const Fit& start, Index target, const RobustOptions& options,
              ThreadPool& pool)
      : data_(data.with_target(target)),
        options_(options),
        pool_(pool),
        n_(data.rows()),
        observations_(static_cast<double>(start.rows)),
        rank_(start.targets[target].rank),
        given_(padded(n_)),
        weights_(padded(n_)),
        residuals_(padded(n_)),
        relaxed_(padded(n_)) {
    data_.read_weights({0, n_}, given_.data());
    find_spread();
    adopt(start, target);
  }

  Reweighted run() {
    const bool huber = options_.loss == Loss::huber;
    const Shape shape{options_.loss,
                      options_.threshold.value_or(huber ? kHuberThreshold : kBisquareThreshold)};
    if (!huber) iterate({Loss::huber, kHuberThreshold}, std::max(options_.tol, 1e-6));
    iterate(shape, options_.tol);
    const double scale = scale_of(residuals_);
    Reweighted result = scale > rounding_ ? weighed(shape, scale) : exact();
    result.model = model_;
    result.model.rss = 0;
    for (Index i = 0; i < n_; ++i) {
      result.model.rss += given_[i] * residuals_[i] * residuals_[i];
      if (given_[i] == 0) weights_[i] = kUndefined;
    }
    result.model.rank = rank_;
    result.model.iterations = iterations_;
    result.model.accuracy = accuracy_;
    result.model.stop = converged_ ? Stop::converged : Stop::max_iter;
    result.weights = std::move(weights_);
    result.weights.resize(n_);
    return result;
  }

 private:
  [[nodiscard]] double scale_of(const Array& residuals) const {
    return median_magnitude(residuals, given_) / kNormalQuartile;
  }

  /// A size for y that outliers do not raise, and that is not zero where most values are equal.
  void find_spread() {
    data_.y().read_columns({0, n_}, {0, 1}, nullptr, residuals_.data(), 0);
    const double usual = median_magnitude(residuals_, given_);
    for (Index i = 0; i < n_; ++i) {
      residuals_[i] = std::abs(residuals_[i]) - usual;
      weights_[i] = residuals_[i] == 0 ? 0 : given_[i];
    }
    spread_ = median_magnitude(residuals_, weights_);
  }

  /// Takes a fit's residuals, about its means so that offsets cost no digits, and their errors.
  void adopt(const Fit& fit, Index target) {
    model_ = fit.targets[target];
    const MomentsData& sums = *sums_of(fit);
    const Index p = sums.features();
    const double* means = sums.mean.high.data();
    Array negated(p);
    Extended constant = options_.fit_intercept ? -sums.mean.low[p + target] : means[p + target];
    double terms = spread_;
    double cells = sums.target_epsilon[target] * (std::abs(means[p + target]) + spread_);
    for (Index j = 0; j < p; ++j) {
      const double coef = model_.coef[j];
      negated[j] = -coef;
      constant += Extended::product(coef, options_.fit_intercept ? sums.mean.low[j] : -means[j]);
      const double size = std::abs(coef) * std::sqrt(sums.xx(j, j).high / sums.weight.high);
      terms = std::hypot(terms, size);
      cells = std::hypot(cells, sums.epsilon[j] * (std::abs(coef * means[j]) + size));
    }
    arithmetic_ = std::max(kArithmetic * terms, std::numeric_limits<double>::min());
    rounding_ = arithmetic_ + cells;
    pool_.split(n_, padded(std::max<Index>(data_.x().rows_per_task(), 8192)), [&](Range rows) {
      double* out = &residuals_[rows.begin];
      data_.y().read_columns(rows, {0, 1}, means + p + target, out, 0);
      data_.x().multiply(rows, {0, p}, means, {negated.data(), p, 1}, {out, rows.size(), 1});
      for (Index i = rows.begin; i < rows.end; ++i) {
        residuals_[i] = given_[i] > 0 ? residuals_[i] + constant.high : 0;
      }
    });
  }

  [[nodiscard]] Fit solve_weighted() const {
    return solve_by_moments(Dataset(data_, column(weights_.data(), n_)), options_.fit_intercept,
                            pool_);
  }

  /// Sets the weights, and returns the multiple of their step that Newton's method would take if
  /// the curvature were unrelated to X.
  double set_weights(const Shape& shape, double scale) {
    const double inverse = 1 / (shape.threshold * scale);
    const Array totals = sum_over_parts(n_, 16 * n_, 2, pool_, [&](Range rows, double* sums) {
      double weight = 0;
      double curvature = 0;
      for (Index i = rows.begin; i < rows.end; ++i) {
        const double u = std::abs(relaxed_[i]) * inverse;
        weight += weights_[i] = given_[i] * shape.weight(u);
        curvature += given_[i] * shape.curvature(u);
      }
      sums[0] += weight;
      sums[1] += curvature;
    });
    return totals[1] > 0 ? totals[0] / totals[1] : 1;
  }

  void iterate(const Shape& shape, double tol) {
    relaxed_ = residuals_;
    double longest = kLongestStride;
    double last_move = std::numeric_limits<double>::infinity();
    double last_step = 0;
    Index watched = 0;
    for (converged_ = false; !converged_ && iterations_ < options_.max_iter; ++iterations_) {
      pool_.poll();
      const double scale = std::max(scale_of(relaxed_), rounding_);
      // A long step could carry the bisquare to another of its minima, until it is near one.
      const bool is_safe = shape.loss == Loss::huber || (last_step != 0 && accuracy_ < 1e-3);
      const double stride = std::min({set_weights(shape, scale), longest, is_safe ? longest : 1});
      adopt(solve_weighted(), 0);
      // The scale's renewal can make the steps swing to and fro, which shorter ones cure.
      const double again = residuals_[watched] - relaxed_[watched];
      if (again * last_step < -0.5 * last_step * last_step) longest = std::max(0.7 * stride, 0.1);
      accuracy_ = 0;
      double move = 0;
      for (Index i = 0; i < n_; ++i) {
        const double step = residuals_[i] - relaxed_[i];
        const double size = scale + std::abs(residuals_[i]);
        move = std::max(move, std::abs(step) - tol * size);
        if (std::abs(step) > accuracy_ * size) {
          accuracy_ = std::abs(step) / size;
          last_step = step;
          watched = i;
        }
        relaxed_[i] += stride * step;
      }
      converged_ = accuracy_ <= tol || (move >= last_move && move <= 100 * arithmetic_);
      last_move = move;
    }
  }

  /// The last weights, and Huber's H1 dispersion with its correction for small samples.
  Reweighted weighed(const Shape& shape, double scale) {
    double total = 0;
    double squares = 0;
    double mean = 0;
    double mean_square = 0;
    for (Index i = 0; i < n_; ++i) {
      const double u = std::abs(residuals_[i]) / (shape.threshold * scale);
      const double curvature = shape.curvature(u);
      weights_[i] = shape.loss == Loss::bisquare && u >= 1 ? 0 : shape.weight(u);
      const double score = weights_[i] * residuals_[i];
      total += given_[i];
      squares += given_[i] * score * score;
      mean += given_[i] * curvature;
      mean_square += given_[i] * curvature * curvature;
    }
    mean /= total;
    const auto terms = static_cast<double>(rank_ + (options_.fit_intercept ? 1 : 0));
    const double factor = 1 + terms / observations_ * (mean_square / total / (mean * mean) - 1);
    const double dispersion = factor * std::sqrt(squares / (observations_ - terms)) / mean;
    return {{}, scale, {}, mean > 0 && observations_ > terms ? dispersion : kUndefined};
  }

  /// Most rows lie on the fit. If they determine it, the others' last trace is taken out.
  Reweighted exact() {
    const double limit = 16 * rounding_;
    for (Index i = 0; i < n_; ++i) weights_[i] = std::abs(residuals_[i]) <= limit ? given_[i] : 0;
    if (const Fit fit = solve_weighted(); fit.targets[0].rank == rank_) adopt(fit, 0);
    for (double& weight : weights_) weight = weight > 0 ? 1 : 0;
    return {{}, 0, {}, kUndefined};
  }

  const Dataset data_;
  const RobustOptions& options_;
  ThreadPool& pool_;
  const Index n_;
  const double observations_;
  const Index rank_;
  /// The data's own weights, and those of the next solve.
  Array given_;
  Array weights_;
  /// Of `model_`, and of the point beyond it from which the next weights are taken.
  Array residuals_;
  Array relaxed_;
  Solution model_;
  double spread_ = 0;
  /// The error in a residual from the arithmetic, and from that and the cells' rounding.
  double arithmetic_ = 0;
  double rounding_ = 0;
  Index iterations_ = 0;
  double accuracy_ = 0;
  bool converged_ = false;
};

}  // namespace

Fit solve_by_moments(const Dataset& data, bool fit_intercept, ThreadPool& pool) {
  return solve(
      data, {.fit_intercept = fit_intercept, .solver = Solver::cholesky, .route = Route::moments},
      pool);
}

const std::shared_ptr<const MomentsData>& sums_of(const Fit& fit) {
  if (!fit.moments) throw std::logic_error("the fit has no moments");
  return fit.moments->sums();
}

Reweighted reweight(const Dataset& data, const Fit& start, Index target,
                    const RobustOptions& options, ThreadPool& pool) {
  return Reweighting(data, start, target, options, pool).run();
}

}  // namespace gramfit::detail

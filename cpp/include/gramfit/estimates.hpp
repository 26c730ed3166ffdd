// Coefficients with their covariance, and Wald tests of linear hypotheses about them.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

namespace detail {
struct EstimatesData;
}

/// Why a coefficient has no standard error, or a hypothesis no test.
enum class Obstacle : std::uint8_t {
  none,
  /// Collinearity leaves it undetermined.
  collinear,
  /// Its column is constant, or zero without an intercept, and is left out.
  constant,
  /// It rests on a row of leverage one, whose error no robust covariance can estimate.
  single_row,
  /// It would be undetermined without one cluster, whose error the others cannot estimate.
  single_cluster,
  /// The robust covariance gives it, or some combination of its restrictions, no variance.
  singular,
  /// Of a hypothesis: it has at least as many restrictions as there are clusters.
  few_clusters,
  /// Of a hypothesis: the residuals are no more than rounding, or have no degrees of freedom.
  exact,
};

/// That a weighted sum of coefficients equals `value`.
struct Restriction {
  /// Each coefficient's position, and its factor.
  std::vector<std::pair<Index, double>> factors;
  double value = 0;
};

struct Hypothesis {
  /// The data must determine each of these.
  std::vector<Restriction> restrictions = {};
  /// Coefficients that are all zero, such as a category's. Where some are collinear, the test is of
  /// those combinations of them that the data determines.
  std::vector<Index> zero = {};
  /// Coefficients that are taken to be zero already. A type II test of a term lists here those of
  /// the interactions that contain it.
  std::vector<Index> given = {};
};

struct WaldTest {
  static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

  /// Wald's statistic over `df_num`. It is NaN if there is an obstacle.
  double f = kNaN;
  /// The number of independent restrictions.
  Index df_num = 0;
  Index df_den = 0;
  /// For one restriction or coefficient, with nothing given: the weighted sum, and its error.
  double estimate = kNaN;
  double standard_error = kNaN;
  /// Under the classical covariance of a fit: how much the hypothesis adds to the RSS.
  double sum_of_squares = kNaN;
  Obstacle obstacle = Obstacle::none;
};

/// `Estimates` as plain numbers, for storage. The covariance is scale^2 L M L', where L turns
/// well-conditioned coordinates into coefficients. Each vector of `coef`, `loadings`, `middle` and
/// `undetermined` is its high parts and then its low parts.
struct EstimatesRecord {
  Index dimension = 0;
  std::vector<double> coef;
  std::vector<double> standard_error;
  /// Each coefficient's row of L.
  std::vector<double> loadings;
  /// M's lower triangle, row by row, and the variance in each coordinate that rounding could have
  /// made. Both are empty if M is the identity.
  std::vector<double> middle;
  std::vector<double> noise;
  double scale = 1;
  /// Changes of the coefficients that change no prediction, and their relative accuracy.
  std::vector<double> undetermined;
  double tolerance = 0;
  /// Unit vectors, in coordinates, that rest on a single row or cluster.
  std::vector<double> unsupported;
  bool clustered = false;
  bool exact = false;
  Index df = 0;
  Index most_restrictions = 0;
};

/// Immutable, cheap to copy, and safe to share. The covariance of a fit is held in factors, so that
/// tests keep their digits where the matrix itself, rounded to double, would be singular.
class Estimates {
 public:
  /// Of no coefficients.
  Estimates();
  /// From any source. `covariance` is square, and `df` is that of F's denominator.
  Estimates(std::span<const double> coef, std::span<const double> covariance, Index df);
  /// Throws `InvalidInput` if the record is inconsistent.
  explicit Estimates(const EstimatesRecord& record);
  explicit Estimates(std::shared_ptr<const detail::EstimatesData> data) : data_(std::move(data)) {}

  /// The number of coefficients.
  [[nodiscard]] Index size() const;
  /// A row for each coefficient. One with no standard error has NaN in its row and column.
  [[nodiscard]] std::vector<double> covariance(const Execution& execution = {}) const;
  /// Restrictions that repeat others are left out. If they contradict them, throws `InvalidInput`.
  [[nodiscard]] WaldTest test(const Hypothesis& hypothesis, const Execution& execution = {}) const;

  [[nodiscard]] EstimatesRecord record() const;
  [[nodiscard]] const detail::EstimatesData& data() const { return *data_; }

 private:
  std::shared_ptr<const detail::EstimatesData> data_;
};

}  // namespace gramfit

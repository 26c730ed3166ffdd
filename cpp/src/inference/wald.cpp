// Wald tests. The restrictions are first made independent among the coefficients, and then
// orthonormal in coordinates, where their covariance is as well conditioned as the middle matrix.
#include <algorithm>
#include <cmath>

#include "inference/estimates.hpp"
#include "linalg/factor.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// Gaussian elimination on restrictions. A row holds its product with each undetermined direction,
/// its factors and its value. A cell is zero if it is small beside the terms that were added to
/// make it, which no choice of units changes.
class Echelon {
 public:
  explicit Echelon(const EstimatesData& estimates)
      : estimates_(estimates), directions_(estimates.undetermined()) {}

  /// False if the data does not determine the restriction by itself.
  bool add(const Restriction& restriction) {
    Row row = row_of(restriction);
    const bool determined = first_cell(row) >= nullity();
    for (const Row& pivot : rows_) {
      const Extended factor = row.cells[pivot.first] / pivot.cells[pivot.first];
      if (factor.high == 0) continue;
      row.cells.add(-factor, pivot.cells);
      add_scaled(row.sizes, std::abs(factor.high), pivot.sizes);
      row.cells.set(pivot.first, 0.0);
    }
    row.first = first_cell(row);
    if (row.first == value_cell()) {
      refuse("the restrictions contradict each other", Remedy{"Leave one of them out"});
    }
    if (row.first < value_cell()) rows_.push_back(std::move(row));
    return determined;
  }

  /// The number of independent restrictions, and of the combinations of them that are determined.
  [[nodiscard]] Index rank() const { return std::ssize(rows_); }
  [[nodiscard]] Index determined_rank() const {
    return std::ranges::count_if(rows_, [&](const Row& row) { return row.first >= nullity(); });
  }

  /// Each of those combinations in coordinates, followed by how far the estimates depart from it.
  [[nodiscard]] std::vector<ExtendedVector> in_coordinates(ThreadPool& pool) const {
    const Index d = estimates_.dimension;
    std::vector<ExtendedVector> result;
    for (const Row& row : rows_) {
      if (row.first < nullity()) continue;
      ExtendedVector& vector = result.emplace_back(d + 1);
      for (Index j = 0; j < terms(); ++j) {
        const Extended factor = row.cells[nullity() + j];
        if (factor.high != 0) vector.add(0, d, factor, estimates_.loadings(j).from(0));
      }
      vector.set(d, dot(row.cells.from(nullity()), estimates_.coef.from(0), terms()) -
                        row.cells[value_cell()]);
      pool.poll();
    }
    return result;
  }

 private:
  struct Row {
    ExtendedVector cells;
    Array sizes;
    Index first = 0;
  };

  [[nodiscard]] Index nullity() const { return std::ssize(directions_); }
  [[nodiscard]] Index terms() const { return estimates_.coef.size(); }
  [[nodiscard]] Index value_cell() const { return nullity() + terms(); }

  [[nodiscard]] Row row_of(const Restriction& restriction) const {
    Row row{ExtendedVector(value_cell() + 1), Array(value_cell() + 1)};
    const auto add = [&](Index cell, Extended amount) {
      require(std::isfinite(amount.high), "a restriction holds a number that is not finite");
      row.cells.set(cell, row.cells[cell] + amount);
      row.sizes[cell] += std::abs(amount.high);
    };
    for (const auto& [term, factor] : restriction.factors) {
      require(term >= 0 && term < terms(), "a hypothesis names coefficient ", term,
              ", but there are ", terms());
      add(nullity() + term, factor);
      for (Index n = 0; n < nullity(); ++n) add(n, directions_[n][term] * factor);
    }
    add(value_cell(), restriction.value);
    return row;
  }

  /// Clears the cells that are only rounding, up to the first that is not.
  Index first_cell(Row& row) const {
    constexpr double kTyped = 1e-14;  // 0.1 and 0.3 are not exactly in proportion
    for (Index c = 0; c <= value_cell(); ++c) {
      const double tolerance = kTyped + (c < nullity() ? estimates_.tolerance : 0);
      if (std::abs(row.cells.high[c]) > tolerance * row.sizes[c]) return c;
      row.cells.set(c, 0.0);
    }
    return value_cell() + 1;
  }

  const EstimatesData& estimates_;
  std::vector<ExtendedVector> directions_;
  std::vector<Row> rows_;
};

Restriction is_zero(Index term) { return {{{term, 1.0}}}; }

/// Sets F, or the obstacle to it. The first `given` rows are those of `Hypothesis::given`.
void set_statistic(WaldTest& test, const EstimatesData& estimates, std::vector<ExtendedVector> rows,
                   Index given, ThreadPool& pool) {
  const Index count = std::ssize(rows);
  orthonormalise(rows, estimates.dimension, pool);
  ExtendedVector values(count);
  Array noise(count);
  for (Index i = 0; i < count; ++i) {
    if (estimates.is_unsupported(rows[i])) test.obstacle = estimates.lack_of_support();
    values.set(i, rows[i][estimates.dimension]);
    noise[i] = estimates.noise_in(rows[i]);
  }
  if (test.obstacle != Obstacle::none) return;
  if (!estimates.middle) {
    test.sum_of_squares = dot(values.from(given), values.from(given), test.df_num).high;
  }
  if (estimates.exact || estimates.df == 0) {
    test.obstacle = Obstacle::exact;
  } else if (count > estimates.most_restrictions) {
    test.obstacle = Obstacle::few_clusters;
  } else {
    const double statistic = estimates.middle
                                 ? wald_statistic(values, congruence(*estimates.middle, rows, pool),
                                                  noise, count, given, pool)
                                 : test.sum_of_squares;
    test.f = statistic / estimates.scale / estimates.scale / static_cast<double>(test.df_num);
    if (std::isnan(test.f)) test.obstacle = Obstacle::singular;
  }
}

}  // namespace

double wald_statistic(const ExtendedVector& values, const Symmetric& covariance, const Array& noise,
                      Index rank, Index given, ThreadPool& pool) {
  System system{covariance, std::vector<double>(covariance.size), {}, {}};
  for (Index i = 0; i < covariance.size; ++i) {
    system.rounding.push_back(std::sqrt(noise[i]));
    system.constant.push_back(!(covariance(i, i).high > noise[i]));
  }
  const auto factor = Factor::of(system, pool);
  if (factor->rank() != rank) return kNaN;
  double total = 0;
  for (Index i = given; i < covariance.size; ++i, pool.poll()) {
    if (system.constant[i]) continue;
    const Remainder remainder = factor->remainder(i);
    if (remainder.independent) total += std::pow(dot(remainder.combination, values).high, 2);
  }
  return total;
}

}  // namespace gramfit::detail

namespace gramfit {

using namespace detail;

WaldTest Estimates::test(const Hypothesis& hypothesis, const Execution& execution) const {
  const auto& [restrictions, zero, given] = hypothesis;
  ThreadPool pool(execution);
  Echelon echelon(*data_);
  for (const Index term : given) echelon.add(is_zero(term));
  const Index assumed = echelon.rank();
  const Index first = echelon.determined_rank();
  for (const Index term : zero) echelon.add(is_zero(term));
  bool determined = true;
  for (const Restriction& each : restrictions) {
    determined = echelon.add(each) && determined;
    pool.poll();
  }
  require(echelon.rank() > assumed, "the hypothesis restricts no coefficient");

  WaldTest result{.df_num = echelon.determined_rank() - first, .df_den = data_->df};
  if (!determined || result.df_num == 0) {
    result.obstacle = Obstacle::collinear;
    return result;
  }
  const std::vector<ExtendedVector> rows = echelon.in_coordinates(pool);
  set_statistic(result, *data_, rows, first, pool);
  if (given.empty() && zero.size() + restrictions.size() == 1) {
    const Index d = data_->dimension;
    result.estimate = (rows[0][d] + (zero.empty() ? restrictions[0].value : 0.0)).high;
    ExtendedVector combination(d);
    combination.add(1.0, rows[0]);
    if (result.obstacle != data_->lack_of_support()) {
      result.standard_error = data_->scale * data_->spread(combination);
    }
  }
  return result;
}

}  // namespace gramfit

#include "inference/level_regression.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/indicators.hpp"
#include "data/rounding.hpp"
#include "solvers/elimination.hpp"

namespace gramfit::detail {
namespace {

/// Rows are demeaned about so many cells at a time.
constexpr Index kChunkCells = Index{1} << 20;

/// A mean is exact to this fraction of its terms.
constexpr double kResolution = 1e-25;

/// The moments of the rest about its groups' means, which are zero but for the rounding of the
/// whole columns.
std::shared_ptr<const MomentsData> within_groups(const LevelMoments& levels, ThreadPool& pool) {
  const MomentsData& whole = levels.rest;
  auto within = std::make_shared<MomentsData>(schur_complement(levels, {}, pool));
  within->weight = whole.weight;
  within->mean = ExtendedVector(whole.mean.size());
  for (Index j = 0; j < whole.mean.size(); ++j) {
    const Index q = whole.features();
    double& epsilon = j < q ? within->epsilon[j] : within->target_epsilon[j - q];
    const double spread = std::sqrt(whole.squares(j).high);
    const double size = std::hypot(spread, whole.mean.high[j] * std::sqrt(whole.weight.high));
    const double rounding = std::max(rounding_error(epsilon) * size, kLastDigit * spread);
    const double left = std::sqrt(std::max(within->squares(j).high, 0.0));
    if (left <= rounding) {
      within->make_constant(j);
    } else {
      epsilon = 2 * rounding / left;
    }
  }
  // A data set needs a column, so a lone category gets one of zeros.
  return whole.features() > 0
             ? within
             : std::make_shared<MomentsData>(within->select(std::array<Index, 1>{-1}));
}

const DenseView* block_at(const MatrixView& x, Range features) {
  const auto found = std::ranges::find(x.offsets(), features.begin);
  if (found == x.offsets().end()) return nullptr;
  const DenseView& block = x.blocks()[found - x.offsets().begin()];
  const bool plain = block.element == Element::indicator && block.values == nullptr;
  return plain && block.cols == features.size() ? &block : nullptr;
}

}  // namespace

bool LevelRegression::suits(const Moments& moments, bool intercept) {
  const LevelMoments* levels = moments.by_level();
  return levels != nullptr && (intercept || levels->sums.weight(levels->sums.levels()).high == 0);
}

LevelRegression::LevelRegression(Moments moments, bool intercept, ThreadPool& pool)
    : moments_(std::move(moments)),
      levels_(*moments_.by_level()),
      intercept_(intercept),
      statistics_(levels_.statistics(true)),
      fit_(solve_by_elimination(levels_, Precision::extended, {.fit_intercept = intercept}, pool)
               .answer),
      means_((baseline() + 1) * levels_.rest.mean.size()),
      within_(std::make_unique<Regression>(within_groups(levels_, pool), false, pool)) {
  const Index width = levels_.rest.mean.size();
  ExtendedVector row(width);
  for (Index group = 0; group <= baseline(); ++group) {
    if (std::isnan(variance_of(group))) continue;
    ++occupied_;
    levels_.deviation(group, row);
    for (Index j = 0; j < width; ++j) {
      const Extended mean = row[j] + statistics_.centre[levels_.position(j)];
      means_.set(group * width + j,
                 std::abs(mean.high) > kResolution * std::abs(row.high[j]) ? mean : 0.0);
    }
  }
  describe_terms(pool);
}

double LevelRegression::variance_of(Index group) const {
  const double weight = levels_.sums.weight(group).high;
  return weight > 0 ? 1 / weight : kNaN;
}

Index LevelRegression::term_of(Index group) const {
  return group == baseline() ? 0 : levels_.sums.features.begin + group + (intercept_ ? 1 : 0);
}

ExtendedVector LevelRegression::contrast(Index group) const {
  ExtendedVector row(rest());
  for (Index j = 0; j < rest(); ++j) {
    if (intercept_ && statistics_.constant[levels_.position(j)]) continue;  // it is left out
    const Extended from = group == baseline() ? 0.0 : mean(baseline(), j);
    const Extended difference = mean(group, j) - from;
    row.set(j, std::abs(difference.high) <= kLastDigit * std::abs(from.high) ? 0.0 : difference);
  }
  return row;
}

void LevelRegression::describe_terms(ThreadPool& pool) {
  const Index first = intercept_ ? 1 : 0;
  spreads_.resize(first + levels_.features());
  obstacles_.resize(spreads_.size(), Obstacle::none);
  for (Index j = 0; j < rest(); ++j) {
    spreads_[first + levels_.position(j)] = within_->spreads[j];
    if (within_->obstacles[j] != Obstacle::none)
      obstacles_[first + levels_.position(j)] = Obstacle::constant;
  }
  for (Index group = 0; group < baseline() + first; ++group) {
    const ExtendedVector row = contrast(group);
    double variance = variance_of(group);
    if (std::isnan(variance)) obstacles_[term_of(group)] = Obstacle::constant;
    if (intercept_ && group < baseline()) variance += variance_of(baseline());
    for (Index i = 0; i < within_->rank(); ++i)
      variance += std::pow(dot(within_->basis[i], row).high, 2);
    spreads_[term_of(group)] = std::sqrt(variance);
    if (group % 1024 == 0) pool.poll();
  }
  for (const Index j : fit_.collinear) obstacles_[first + j] = Obstacle::collinear;
  // The intercept is the prediction for a row of zeros.
  for (const ExtendedVector& direction : undetermined()) {
    if (intercept_ && direction.high[0] != 0) obstacles_[0] = Obstacle::collinear;
  }
}

ExtendedVector LevelRegression::loadings(Index term) const {
  const Index rank = within_->rank();
  const Index feature = term - (intercept_ ? 1 : 0);
  const Range own = levels_.sums.features;
  ExtendedVector result(rank + baseline() + 1);
  if (feature >= 0 && (feature < own.begin || feature >= own.end)) {
    const Index j = feature < own.begin ? feature : feature - own.size();
    result.add(0, rank, 1.0, within_->loadings(j).from(0));
    return result;
  }
  const Index group = feature < 0 ? baseline() : feature - own.begin;
  const ExtendedVector row = contrast(group);
  for (Index i = 0; i < rank; ++i) result.set(i, -dot(within_->basis[i], row));
  const auto root = [&](Index g) { return std::sqrt(std::fmax(variance_of(g), 0.0)); };
  result.set(rank + baseline(), -root(baseline()));
  result.set(rank + group, root(group));
  return result;
}

std::vector<ExtendedVector> LevelRegression::undetermined() const {
  const Index first = intercept_ ? 1 : 0;
  std::vector<ExtendedVector> directions;
  for (const ExtendedVector& of_rest : within_->undetermined()) {
    if (rest() == 0) break;
    ExtendedVector& direction = directions.emplace_back(std::ssize(spreads_));
    for (Index j = 0; j < rest(); ++j) direction.set(first + levels_.position(j), of_rest[j]);
    for (Index group = 0; group < baseline() + first; ++group) {
      if (std::isnan(variance_of(group))) continue;
      const ExtendedVector row = contrast(group);
      double terms = 0;
      for (Index j = 0; j < rest(); ++j) terms += std::abs(of_rest.high[j] * row.high[j]);
      const Extended value = -dot(of_rest, row);
      if (std::abs(value.high) > 1e-12 * terms) direction.set(term_of(group), value);
    }
  }
  for (Index level = 0; level < baseline(); ++level) {
    if (std::isnan(variance_of(level)))
      directions.emplace_back(std::ssize(spreads_)).set(term_of(level), 1.0);
  }
  if (intercept_ && std::isnan(variance_of(baseline()))) {  // the levels add up to the intercept
    ExtendedVector& direction = directions.emplace_back(std::ssize(spreads_));
    for (Index level = 0; level < baseline(); ++level) direction.set(term_of(level), -1.0);
    direction.set(0, 1.0);
  }
  return directions;
}

Summary LevelRegression::summary(Index target) const {
  const Solution& model = fit_.targets[target];
  Summary s = within_->summary(target, occupied_);
  s.coef = model.coef;
  if (intercept_) s.coef.insert(s.coef.begin(), model.intercept);
  s.obstacles = obstacles_;
  s.centred = true;
  s.df_model += occupied_ - 1;
  s.tss = statistics_.total_squares(target);
  s.ess = std::max(s.tss - s.rss, 0.0);
  set_scores(s);
  std::vector<double> errors = spreads_;
  for (double& error : errors) error *= s.sigma;
  set_errors(s, errors);

  auto estimates = classical_estimates(s);
  estimates->coef = ExtendedVector(s.coef);
  estimates->dimension = within_->rank() + baseline() + 1;
  estimates->loadings = [self = shared_from_this()](Index term) { return self->loadings(term); };
  estimates->undetermined = [self = shared_from_this()] { return self->undetermined(); };
  estimates->tolerance = std::max(within_->accuracy_of_undetermined(), 1e-12);
  s.estimates = Estimates(std::move(estimates));
  return s;
}

Collinearity LevelRegression::collinearity() const {
  const Statistics own = levels_.statistics(intercept_);
  const Index first = intercept_ ? 1 : 0;
  return inflation_of(std::span(own.squares).first(own.features()), own.weight,
                      std::span(spreads_).subspan(first), std::span(obstacles_).subspan(first));
}

const std::shared_ptr<const Regression>& LevelRegression::expanded(
    const Execution& execution) const {
  std::call_once(expanding_, [&] {
    ThreadPool pool(execution);
    expanded_ = std::make_shared<Regression>(moments_.sums(), intercept_, pool);
  });
  return expanded_;
}

bool LevelRegression::reads(const MatrixView& x) const {
  return x.cols() == levels_.features() && block_at(x, levels_.sums.features) != nullptr;
}

DenseView LevelRegression::Demeaned::view(Range cols) const {
  const Index stride = padded(std::ssize(groups));
  return strided(cells.data() + cols.begin * stride, std::ssize(groups), cols.size(), 1, stride);
}

LevelRegression::Demeaned LevelRegression::demean(const MatrixView& x, const DenseView* y,
                                                  Range rows) const {
  const Index stride = padded(rows.size());
  const Index count = rest() + (y != nullptr ? 1 : 0);
  Demeaned result{Array((columns() + 1) * stride), {}};
  const DenseView& block = *block_at(x, levels_.sums.features);
  for (Index i = rows.begin; i < rows.end; ++i) {
    result.groups.push_back(indicator_column(block, i));
  }
  const DenseMatrix predictors(x);
  const DenseMatrix target(y != nullptr ? MatrixView(*y) : x);
  for (Index j = 0; j < count; ++j) {
    const Matrix& source = j < rest() ? predictors : target;
    const Range column =
        j < rest() ? Range{levels_.position(j), levels_.position(j) + 1} : Range{0, 1};
    double* cells = &result.cells[(j < rest() ? j : columns()) * stride];
    source.read_columns(rows, column, nullptr, cells, 0);
    // A column that its groups determine must come to zero, and not to rounding.
    const double noise = j == rest() || within_->centred->squares(j).high > 0
                             ? 0
                             : 8 * rounding_error(statistics_.epsilon[levels_.position(j)]);
    for (Index i = 0; i < rows.size(); ++i) {
      const double difference = (cells[i] - mean(result.groups[i], j)).high;
      cells[i] =
          std::abs(difference) <= (noise + kResolution) * std::abs(cells[i]) ? 0 : difference;
    }
    source.each_remainder(rows, column, [&](Index i, Index /*j*/, double low) { cells[i] += low; });
  }
  return result;
}

Forecast LevelRegression::forecast(const MatrixView& x, const Execution& execution) const {
  Forecast result;
  const Index height = ceil_div(kChunkCells, rest() + 1);
  for (Index chunk = 0; chunk * height < x.rows(); ++chunk) {
    const Demeaned rows = demean(x, nullptr, piece(chunk, height, x.rows()));
    if (!std::isfinite(dot(rows.cells, rows.cells))) {
      ThreadPool pool(execution);
      refuse_bad_cells(DenseMatrix(x), BadValue::Argument::x, nullptr, pool);
    }
    const Index n = std::ssize(rows.groups);
    const Forecast within = forecast_rows(*within_, rows.view({0, columns()}), execution);
    for (Index i = 0; i < n; ++i) {
      result.variance.push_back(within.variance[i] + variance_of(rows.groups[i]));
      for (Index t = 0; t < targets(); ++t)
        result.mean.push_back(
            (mean(rows.groups[i], rest() + t) + within.mean[i * targets() + t]).high);
    }
  }
  return result;
}

Influence LevelRegression::influence(const Data& data, std::span<const std::uint8_t> left_out,
                                     ThreadPool& pool) const {
  Influence result;
  const Index height = ceil_div(kChunkCells, rest() + 1);
  for (Index chunk = 0; chunk * height < data.x.rows(); ++chunk) {
    const Range own = piece(chunk, height, data.x.rows());
    const Demeaned rows = demean(data.x, &data.y, own);
    Array variances;
    for (const Index group : rows.groups) variances.push_back(variance_of(group));
    Data part{rows.view({0, columns()}), rows.view({columns(), columns() + 1}), data.weights,
              data.skip_zero_weight};
    if (part.weights) part.weights = slice(*part.weights, own, {0, 1});
    const Influence some =
        influence_of(*within_, Dataset(part),
                     left_out.empty() ? left_out : left_out.subspan(own.begin, own.size()),
                     {occupied_, variances}, pool);
    for (const auto member : {&Influence::residual, &Influence::leverage, &Influence::studentised,
                              &Influence::cooks_distance}) {
      (result.*member).insert((result.*member).end(), (some.*member).begin(), (some.*member).end());
    }
  }
  return result;
}

}  // namespace gramfit::detail

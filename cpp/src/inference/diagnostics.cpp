// Influence of rows (leverage, studentised residuals, Cook's distance) and collinearity of columns.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "inference/level_regression.hpp"
#include "moments/profile.hpp"
#include "support/errors.hpp"

namespace gramfit {

using namespace detail;

namespace {

/// Fills an `Influence`, a block of rows at a time.
class InfluencePass {
 public:
  InfluencePass(const Regression& model, const Dataset& data,
                std::span<const std::uint8_t> left_out, GroupMeans means, Influence& out)
      : model_(model),
        data_(data),
        left_out_(left_out),
        means_(means),
        out_(out),
        residual_(model.residual(0)),
        rss_(model.rss[0]),
        parameters_(static_cast<double>(model.dimension() + means.count)),
        dof_(static_cast<double>(model.sums->rows) - parameters_),
        tolerances_(model.tolerances(model.sums->epsilon)) {}

  /// False if some observation has a cell that is not finite.
  [[nodiscard]] bool write(Range rows) const {
    const RowBlock block(data_, rows, *model_.sums, model_.basis.cancels() || residual_.cancels());
    VectorBuffer vectors(std::max(model_.dimension(), model_.dependences.size()), block.length);
    Array variances(block.length);
    model_.coordinates(block, vectors.out());
    add_squares({vectors[0], vectors.stride(), model_.dimension()}, block.length, variances.data());
    Array residuals(block.length);
    residual_.apply(block, {residuals.data(), 0, 1});
    if (!left_out_.empty()) model_.dependences.apply(block, vectors.out());

    for (Index i = 0; i < rows.size(); ++i) {
      const Index row = rows.begin + i;
      const double weight = block.weights[i];
      out_.residual[row] = out_.leverage[row] = kNaN;
      out_.studentised[row] = out_.cooks_distance[row] = kNaN;
      if (weight == 0) continue;
      if (!std::isfinite(residuals[i]) || !(weight > 0)) return false;
      const double leverage =
          weight * (variances[i] + (means_.count > 0 ? means_.variances[row] : 0));
      const double error = std::sqrt(weight) * residuals[i];
      out_.residual[row] = residuals[i];
      if (left_out_.empty() || left_out_[row] == 0) {
        write_fitted(row, error, leverage);
        continue;
      }
      out_.leverage[row] = leverage;
      if (dof_ > 0 && model_.is_estimable(block, vectors, i, variances[i], tolerances_)) {
        out_.studentised[row] = error / std::sqrt(rss_ / dof_ * (1 + leverage));
      }
    }
    return true;
  }

 private:
  void write_fitted(Index row, double error, double leverage) const {
    out_.leverage[row] = std::min(leverage, 1.0);
    if (leverage >= kFullLeverage || dof_ < 1 || rss_ == 0) return;
    const double rss_increase = error * error / (1 - leverage);
    out_.cooks_distance[row] =
        rss_increase * leverage * dof_ / (rss_ * (1 - leverage) * parameters_);
    if (dof_ < 2) return;
    const double rss_without = std::max(rss_ - rss_increase, 0.0);
    out_.studentised[row] =
        std::copysign(std::sqrt(rss_increase * (dof_ - 1) / rss_without), error);
  }

  const Regression& model_;
  const Dataset& data_;
  std::span<const std::uint8_t> left_out_;
  GroupMeans means_;
  Influence& out_;
  Combinations residual_;
  double rss_;
  double parameters_;
  double dof_;
  Regression::Tolerances tolerances_;
};

}  // namespace

Influence Inference::influence(const Data& data, std::span<const std::uint8_t> left_out,
                               const Execution& execution) const {
  const Dataset dataset(data);
  const Index n = dataset.rows();
  const bool by_level = by_level_ && by_level_->reads(data.x);
  if (!by_level) regression(execution)->require_columns(dataset.features());
  if (dataset.targets() != 1 ||
      (by_level ? by_level_->targets() : regression()->sums->targets()) != 1) {
    refuse("influence is for one target at a time", Remedy{"Give y one column"});
  }
  if (!left_out.empty() && std::ssize(left_out) != n) {
    refuse(Subject{"left_out"}, "has ", left_out.size(), " marks, but X has ", n, " rows");
  }
  ThreadPool pool(execution);
  return by_level ? by_level_->influence(data, left_out, pool)
                  : influence_of(*regression(), dataset, left_out, {}, pool);
}

Influence detail::influence_of(const Regression& model, const Dataset& dataset,
                               std::span<const std::uint8_t> left_out, GroupMeans means,
                               ThreadPool& pool) {
  const Index n = dataset.rows();
  Influence result;
  // Page faults make new memory slow to touch, so the arrays are allocated in parallel.
  const std::array each{&result.residual, &result.leverage, &result.studentised,
                        &result.cooks_distance};
  pool.split(4, n < 100'000 ? 4 : 1, [&](Range own) {
    for (Index k = own.begin; k < own.end; ++k) each[k]->resize(n);
  });
  const InfluencePass pass(model, dataset, left_out, means, result);
  std::atomic<bool> suspect = false;
  each_block(n, dataset.features(), pool, [&](Range rows) {
    if (!pass.write(rows)) suspect = true;
  });
  if (suspect) {
    dataset.refuse_bad_cells(pool);
    refuse("a residual overflows", Remedy{"Pass the data that the model was fitted on"});
  }
  return result;
}

Collinearity detail::inflation_of(std::span<const double> squares, double weight,
                                  std::span<const double> spreads,
                                  std::span<const Obstacle> obstacles) {
  Collinearity result{std::vector<double>(squares.size()), std::vector(squares.size(), kNaN), {}};
  for (Index j = 0; j < std::ssize(squares); ++j) {
    if (obstacles[j] == Obstacle::constant) continue;
    result.deviation[j] = std::sqrt(squares[j]) / std::sqrt(weight);
    result.inflation[j] = obstacles[j] == Obstacle::collinear
                              ? std::numeric_limits<double>::infinity()
                              : std::pow(spreads[j] * std::sqrt(squares[j]), 2);
  }
  return result;
}

Collinearity Inference::collinearity(bool with_correlations) const {
  if (by_level_ && !with_correlations) return by_level_->collinearity();
  const Regression& model = *regression();
  const MomentsData& sums = *model.sums;
  const Index p = sums.features();
  const Index first = model.intercept ? 1 : 0;
  std::vector<double> squares(p);
  for (Index j = 0; j < p; ++j) squares[j] = sums.xx(j, j).high;
  Collinearity result =
      inflation_of(squares, sums.weight.high, std::span(model.spreads).subspan(first),
                   std::span(model.obstacles).subspan(first));
  if (!with_correlations) return result;
  result.correlation.resize(p * p);
  std::vector<double> scales(p);
  for (Index j = 0; j < p; ++j) {
    result.correlation[j * p + j] = 1;
    if (model.obstacle_of(j) == Obstacle::constant) continue;
    scales[j] = 1 / std::sqrt(squares[j]);
    for (Index k = 0; k < j; ++k) {
      result.correlation[j * p + k] = sums.xx(j, k).high * scales[j] * scales[k];
      result.correlation[k * p + j] = result.correlation[j * p + k];
    }
  }
  return result;
}

std::vector<double> Inference::coordinates(const MatrixView& x, const Execution& execution) const {
  const Regression& model = *regression(execution);
  model.require_columns(x.cols());
  ThreadPool pool(execution);
  const auto matrix = Matrix::of(x);
  std::vector<double> result(x.rows() * model.dimension());
  each_block(x.rows(), x.cols(), pool, [&](Range rows) {
    const RowBlock block(*matrix, rows, *model.sums, model.basis.cancels());
    VectorBuffer vectors(model.dimension(), block.length);
    model.coordinates(block, vectors.out());
    for (Index l = 0; l < model.dimension(); ++l) {
      std::copy_n(vectors[l], rows.size(), result.data() + l * x.rows() + rows.begin);
    }
  });
  return result;
}

ColumnSummary describe_columns(const Data& data, const Execution& execution) {
  ThreadPool pool(execution);
  const Profile profile(Dataset(data), true, pool);
  ColumnSummary result{profile.weight, profile.centre.rounded(), {}, profile.epsilon};
  const Index p = profile.features();
  for (Index j = 0; j < profile.centre.size(); ++j) {
    const double squares = j >= p                ? profile.total_squares(j - p)
                           : profile.constant[j] ? 0
                                                 : profile.squares[j];
    result.deviation.push_back(std::sqrt(squares) / std::sqrt(profile.weight));
  }
  return result;
}

namespace {

std::vector<double> copy_cells(const MatrixView& x, std::span<const Index> rows, Index first,
                               Index count, const double* shift, const Execution& execution) {
  if (first < 0 || count < 0 || count > x.cols() - first ||
      std::ranges::any_of(rows, [&](Index row) { return row < 0 || row >= x.rows(); })) {
    refuse("a cell to take lies outside X, which is ", x.rows(), " x ", x.cols());
  }
  const Index n = std::ssize(rows);
  const auto matrix = Matrix::of(x);
  require_memory(static_cast<double>(n) * static_cast<double>(count),
                 text("A copy of ", n, " rows"), "Use fewer columns");
  std::vector<double> result(n * count);
  ThreadPool(execution).split(n, 4096, [&](Range own) {
    constexpr Index kLongestRun = 64;
    VectorBuffer vectors(count, kLongestRun);
    for (Index i = own.begin, run = 1; i < own.end; i += run) {
      run = 1;
      while (run < kLongestRun && i + run < own.end && rows[i + run] == rows[i] + run) ++run;
      matrix->read_columns({rows[i], rows[i] + run}, {first, first + count}, shift, vectors[0],
                           vectors.stride());
      for (Index j = 0; j < count; ++j) {
        for (Index k = 0; k < run; ++k) result[j * n + i + k] = vectors[j][k];
      }
    }
  });
  return result;
}

}  // namespace

std::vector<double> take(const MatrixView& x, std::span<const Index> rows, Index first, Index count,
                         const Execution& execution) {
  return copy_cells(x, rows, first, count, nullptr, execution);
}

std::vector<double> take_from(const MatrixView& x, std::span<const Index> rows,
                              std::span<const double> origins, const Execution& execution) {
  if (std::ssize(origins) != x.cols()) {
    refuse(Subject{"origins"}, "has ", origins.size(), " values, but X has ", x.cols(), " columns");
  }
  return copy_cells(x, rows, 0, x.cols(), origins.data(), execution);
}

}  // namespace gramfit

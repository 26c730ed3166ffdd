#include "data/dataset.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/sparse.hpp"
#include "support/errors.hpp"
#include "support/memory.hpp"

namespace gramfit::detail {
namespace {

using Argument = BadValue::Argument;

constexpr Index kScanRows = 256;

[[noreturn]] void refuse_cell(const Matrix& matrix, Argument argument, Index row, Index column,
                              double value) {
  const std::string what = std::isnan(value)   ? "NaN"
                           : std::isinf(value) ? "infinity"
                                               : text("the negative weight ", value);
  const bool has_columns = argument == Argument::x || matrix.cols() > 1;
  refuse_value(argument, row, has_columns ? column : -1, what, "Replace it or drop the row");
}

double cell(const Matrix& matrix, Index row, Index column) {
  std::array<double, kPadding> vector{};
  matrix.read_columns({row, row + 1}, {column, column + 1}, nullptr, vector.data(), 0);
  return vector[0];
}

/// The first row of positive weight in a range, or -1.
Index first_observation(const Matrix* weights, Range rows) {
  if (weights == nullptr) return rows.size() > 0 ? rows.begin : -1;
  std::array<double, 64> vector{};
  for (Index first = rows.begin; first < rows.end; first += std::ssize(vector)) {
    const Range part{first, std::min(first + std::ssize(vector), rows.end)};
    weights->read_columns(part, {0, 1}, nullptr, vector.data(), 0);
    for (Index i = 0; i < part.size(); ++i) {
      if (vector[i] > 0) return first + i;
    }
  }
  return -1;
}

std::shared_ptr<const Matrix> checked_weights(const DenseView& weights, Index rows) {
  if (weights.rows != rows || weights.cols != 1) {
    refuse(Subject{"sample_weight"}, "has ", weights.rows * weights.cols, " values, but X has ",
           rows, " rows", Remedy{"Give one weight for each row"});
  }
  return std::make_shared<DenseMatrix>(weights);
}

}  // namespace

Dataset::Dataset(const Data& data)
    : x_(Matrix::of(data.x)),
      y_(std::make_shared<DenseMatrix>(data.y)),
      skip_zero_weight_(data.skip_zero_weight && data.weights) {
  if (y_->rows() != rows()) {
    refuse(Subject{"X"}, "has ", rows(), " rows, but y has ", y_->rows(),
           Remedy{"Give one target for each row"});
  }
  if (rows() == 0)
    refuse(Subject{"X"}, "has no rows (0 samples)", Remedy{"A fit needs at least one"});
  if (features() == 0) refuse(Subject{"X"}, "has no columns", Remedy{"A fit needs at least one"});
  if (targets() == 0) refuse(Subject{"y"}, "has no columns", Remedy{"A fit needs at least one"});
  if (data.weights) weights_ = checked_weights(*data.weights, rows());
}

Dataset::Dataset(const Dataset& other, const DenseView& weights)
    : x_(other.x_),
      y_(other.y_),
      weights_(checked_weights(weights, rows())),
      skip_zero_weight_(other.skip_zero_weight_) {}

Dataset Dataset::take(std::span<const Index> rows, ThreadPool& pool) const {
  Dataset part(*this, x_->take(rows, pool));
  part.y_ = y_->take(rows, pool);
  if (weights_) part.weights_ = weights_->take(rows, pool);
  return part;
}

Dataset Dataset::with_target(Index target) const {
  Dataset part = *this;
  if (targets() == 1) return part;
  const DenseView& all = y_->dense()->blocks().front();
  part.y_ = std::make_shared<DenseMatrix>(slice(all, {0, rows()}, {target, target + 1}));
  return part;
}

void Dataset::read_weights(Range rows, double* out) const {
  if (weights_) return weights_->read_columns(rows, {0, 1}, nullptr, out, 0);
  std::fill(out, out + rows.size(), 1.0);
  std::fill(out + rows.size(), out + padded(rows.size()), 0.0);
}

namespace {

/// A sparse column that is mostly empty has a median of zero, and need not be searched.
std::vector<Range> columns_to_sample(const Matrix& x) {
  if (x.sparse() == nullptr || x.prefers_rows()) return {{0, x.cols()}};
  std::vector<Range> runs;
  const Compressed& columns = x.sparse()->by_columns();
  for (Index j = 0; j < x.cols(); ++j) {
    if (2 * columns.entries(j).size() > x.rows()) runs.push_back({j, j + 1});
  }
  return runs;
}

}  // namespace

Dataset::Sample Dataset::sample(Range rows) const {
  // Enough rows for a median within a few standard deviations of the mean; fewer for wide data.
  const Index wanted = features() > 2000 ? 3 : 9;
  const Index columns = features() + targets();
  const Index stride = padded(features()) + padded(targets());
  Array values(wanted * stride + kPadding);
  const std::vector<Range> sampled = columns_to_sample(*x_);
  Index found = 0;
  for (Index s = 0; s < wanted; ++s) {
    const Range part{rows.begin + rows.size() * s / wanted,
                     rows.begin + rows.size() * (s + 1) / wanted};
    const Index row = first_observation(weights(), part);
    if (row < 0) continue;
    double* vector = &values[found++ * stride];
    for (const Range run : sampled) x_->read_rows({row, row + 1}, run, vector + run.begin, 0);
    y_->read_rows({row, row + 1}, {0, targets()}, vector + features(), 0);
  }
  Sample sample{std::vector<double>(columns), std::vector<double>(columns)};
  // A sorting network over whole rows has no branches, and tolerates NaN.
  for (Index round = 0; round < found; ++round) {
    for (Index s = round % 2; s + 1 < found; s += 2) {
      double* lower = &values[s * stride];
      double* upper = lower + stride;
      for (Index j = 0; j < columns; ++j) {
        const double least = std::min(lower[j], upper[j]);
        upper[j] = std::max(lower[j], upper[j]);
        lower[j] = least;
      }
    }
  }
  for (Index j = 0; j < columns && found > 0; ++j) {
    sample.medians[j] = values[found / 2 * stride + j];
    sample.spreads[j] = values[(found - 1) * stride + j] - values[j];
  }
  return sample;
}

void Dataset::refuse_bad_cells(ThreadPool& pool) const {
  if (weights_) detail::refuse_bad_cells(*weights_, Argument::weights, nullptr, pool);
  const Matrix* skipped = skip_zero_weight_ ? weights() : nullptr;
  detail::refuse_bad_cells(*x_, Argument::x, skipped, pool);
  detail::refuse_bad_cells(*y_, Argument::y, skipped, pool);
}

void Dataset::refuse_magnitude(Index column, bool too_large) const {
  const Argument argument = column < features() ? Argument::x : Argument::y;
  if (argument == Argument::y) column -= features();
  refuse_value(
      argument, -1, column,
      text("too ", too_large ? "large" : "small", " to square in double precision"),
      text("Rescale them", weights_ ? ", or the weights," : "", " to between 1e-120 and 1e120"));
}

void require_observations(Index rows) {
  if (rows == 0) {
    refuse(Subject{"sample_weight"}, "is zero in every row",
           Remedy{"Give at least one a positive weight"});
  }
}

void refuse_bad_cells(const Matrix& matrix, Argument argument, const Matrix* skipped,
                      ThreadPool& pool) {
  const auto check = [&](Index row, Index column, double value) {
    if (std::isfinite(value) && (value >= 0 || argument != Argument::weights)) return;
    if (skipped != nullptr && cell(*skipped, row, 0) == 0) return;
    refuse_cell(matrix, argument, row, column, value);
  };
  if (const SparseMatrix* sparse = matrix.sparse()) {
    const Compressed& rows = sparse->by_rows();
    for (Index i = 0; i < rows.outer_size(); ++i) {
      for (Index at = rows.starts[i]; at < rows.starts[i + 1]; ++at) {
        check(i, rows.indices[at], rows.values[at]);
      }
    }
    return;
  }
  const Index height = std::clamp<Index>(kScanRows * 256 / matrix.cols(), 1, kScanRows);
  const Index stride = padded(matrix.cols());
  Array block(height * stride);
  for (Index b = 0; b * height < matrix.rows(); ++b) {
    pool.poll();
    const Range rows = piece(b, height, matrix.rows());
    matrix.read_rows(rows, {0, matrix.cols()}, block.data(), stride);
    for (Index i = 0; i < rows.size(); ++i) {
      for (Index j = 0; j < matrix.cols(); ++j) check(rows.begin + i, j, block[i * stride + j]);
    }
  }
}

}  // namespace gramfit::detail

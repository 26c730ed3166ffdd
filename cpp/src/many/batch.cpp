#include "many/batch.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fit/plan.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {

Request::Request(const Options& options, bool standard_errors, Index features, Index targets,
                 Index min_rows)
    : options(options),
      standard_errors(standard_errors),
      features(features),
      min_rows(std::max(min_rows, is_penalised(options.penalty) ? 1 : terms())) {
  validate(options, features);
  require(targets == 1, Subject{"y"}, "has ", targets, " columns",
          Remedy{"Fit one target at a time"});
  require(!standard_errors || is_least_squares(options.penalty), Subject{"stderr"},
          "is for least squares, since a penalty or a bound would make the errors invalid",
          Remedy{"Leave it out"});
  if (standard_errors) this->options.route = Route::moments;
  if (!is_penalised(options.penalty)) return;
  const std::vector<double> unit_variances(features, 1);
  ridge_ = ColumnPenalties(options.penalty, 1, unit_variances).l2;
}

void Request::allocate(Fits& fits, Index count, Index spare) const {
  const Index errors = standard_errors ? terms() : 0;
  require_memory(static_cast<double>(count) * static_cast<double>(features + errors + 3 + spare),
                 text("The results of ", count, " fits of ", features, " columns"),
                 "Fit part of the rows at a time, or use fewer columns");
  fits.coef.resize(count * features);
  fits.intercept.resize(count);
  fits.r2.resize(count);
  fits.rows.resize(count);
  fits.standard_error.resize(count * errors);
}

BatchResults Request::place(Fits& fits, Index first, Verdict* verdicts) const {
  return {.coef = fits.coef.data() + first,
          .standard_error = standard_errors ? fits.standard_error.data() + first : nullptr,
          .stride = fits.size(),
          .intercept = fits.intercept.data() + first,
          .r2 = fits.r2.data() + first,
          .rows = fits.rows.data() + first,
          .verdict = verdicts};
}

void Request::blank(const BatchResults& results, Index at) const {
  for (Index j = 0; j < features; ++j) results.coef[j * results.stride + at] = kUnknown;
  for (Index j = 0; standard_errors && j < terms(); ++j) {
    results.standard_error[j * results.stride + at] = kUnknown;
  }
  results.intercept[at] = results.r2[at] = kUnknown;
  results.verdict[at] = Verdict::complete;
}

std::optional<BatchModel> Request::batch_model(const Dataset& data) const {
  const Penalty& penalty = options.penalty;
  const bool direct = options.solver == Solver::automatic || is_direct(options.solver);
  if (!direct || !is_smooth(penalty) || options.precision == Precision::extended ||
      data.has_integers_beyond(kDoubleBits, {0, data.rows()})) {
    return std::nullopt;
  }
  return BatchModel{.features = features,
                    .intercept = options.fit_intercept,
                    .min_rows = min_rows,
                    .ridge = ridge_.empty() ? nullptr : ridge_.data(),
                    .times_variance = penalty.standardize,
                    .times_weight = penalty.kind == Penalty::Kind::elastic_net};
}

RowBuffer::RowBuffer(Index features, Index capacity)
    : cells(padded(features + 2), capacity + 2 * kPadding), weights(cells.stride(), 1.0) {
  std::fill_n(cells[0], cells.stride(), 1.0);
}

void RowBuffer::read(const Dataset& data, Range rows, ThreadPool& pool) {
  const Index p = data.features();
  const Index n = rows.size();
  data.x().read_columns(rows, {0, p}, nullptr, cells[1], cells.stride());
  data.y().read_columns(rows, {0, 1}, nullptr, cells[p + 1], 0);
  const auto is_finite = [&](const double* values) {
    return std::isfinite(kernels().dot(values, cells[0], n));
  };
  bool bad = false;
  if (data.weights() != nullptr) {
    data.read_weights(rows, weights.data());
    bad = !is_finite(weights.data()) ||
          std::any_of(weights.data(), weights.data() + n, [](double w) { return w < 0; });
  }
  for (Index j = 1; j <= p + 1; ++j) {
    if (is_finite(cells[j])) continue;
    for (Index i = 0; i < n; ++i) {
      bad |= !std::isfinite(cells[j][i]) && (weights[i] != 0 || !data.skips_zero_weight());
    }
  }
  if (bad) data.refuse_bad_cells(pool);
}

void write_sums(const MomentsData& moments, std::span<const double> shift, std::span<double> sums) {
  const Index p = moments.features();
  const double weight = sums[0] = moments.weight.high;
  const auto offset = [&](Index j) {
    return moments.mean.high[j] - shift[j] + moments.mean.low[j];
  };
  for (Index i = 0; i <= p; ++i) {
    double* line = &sums[Symmetric::start(i + 1)];
    const double* centred = i < p ? moments.xx.row(i).high : moments.xy[0].high.data();
    line[0] = weight * offset(i);
    for (Index j = 0; j < i; ++j) line[j + 1] = centred[j] + line[0] * offset(j);
    line[i + 1] = moments.squares(i).high + line[0] * offset(i);
  }
}

void require_groups(std::span<const std::int32_t> groups, Index rows, Index count) {
  const auto last = static_cast<std::int32_t>(
      std::clamp<Index>(count - 1, -1, std::numeric_limits<std::int32_t>::max()));
  int outside = 0;
  for (const std::int32_t group : groups) outside |= int{group < -1} | int{group > last};
  require(std::ssize(groups) == rows && outside == 0 && count >= 0, Subject{"groups"},
          "must give each of the ", rows, " rows a number from -1 to ", count - 1);
}

}  // namespace gramfit::detail

#include "inference/estimates.hpp"

#include <algorithm>
#include <cmath>

#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

/// Divides by the power of two that brings the first `length` entries near one, since their
/// squares may be out of range. Returns that power.
double rescale(ExtendedVector& vector, Index length) {
  double greatest = 0;
  for (Index i = 0; i < length; ++i) greatest = std::max(greatest, std::abs(vector.high[i]));
  const double unit = greatest > 0 ? std::exp2(std::logb(greatest)) : 1;
  for (double& value : vector.high) value /= unit;
  for (double& value : vector.low) value /= unit;
  return unit;
}

void append(std::vector<double>& cells, const ExtendedVector& vector) {
  cells.insert(cells.end(), vector.high.begin(), vector.high.end());
  cells.insert(cells.end(), vector.low.begin(), vector.low.end());
}

/// Undoes `append`, for the vector at `place` among others of this size.
ExtendedVector vector_at(std::span<const double> cells, Index place, Index size) {
  ExtendedVector vector(cells.subspan(2 * place * size, size));
  std::ranges::copy(cells.subspan((2 * place + 1) * size, size), vector.low.begin());
  return vector;
}

void validate(const EstimatesRecord& record) {
  const Index terms = std::ssize(record.standard_error);
  const Index d = record.dimension;
  const auto whole = [](const std::vector<double>& cells, Index size) {
    return cells.empty() || (size > 0 && std::ssize(cells) % size == 0);
  };
  require(d >= 0 && d <= terms && std::ssize(record.coef) == 2 * terms &&
              std::ssize(record.loadings) == 2 * terms * d &&
              std::ssize(record.middle) == (record.noise.empty() ? 0 : d * (d + 1)) &&
              (record.noise.empty() || std::ssize(record.noise) == d) &&
              whole(record.undetermined, 2 * terms) && whole(record.unsupported, d),
          "the covariance's arrays disagree in size");
  for (const auto* cells : {&record.coef, &record.loadings, &record.middle, &record.noise,
                            &record.undetermined, &record.unsupported}) {
    require(std::ranges::all_of(*cells, [](double cell) { return std::isfinite(cell); }),
            "the covariance holds a value that is not finite");
  }
  require(record.df >= 0 && record.tolerance >= 0 && (record.scale >= 0 || record.df == 0),
          "the covariance has a negative scale, tolerance or count");
}

}  // namespace

double EstimatesData::spread(ExtendedVector combination) const {
  const double unit = rescale(combination, dimension);
  const double variance = dot(combination, middle ? *middle * combination : combination).high;
  if (!exact && variance <= noise_in(combination)) return kNaN;
  return std::sqrt(std::max(variance, 0.0)) * unit;
}

double EstimatesData::noise_in(const ExtendedVector& combination) const {
  double total = 0;
  for (Index l = 0; l < std::ssize(noise); ++l) {
    total += combination.high[l] * noise[l] * combination.high[l];
  }
  return total;
}

bool EstimatesData::is_unsupported(ExtendedVector combination) const {
  rescale(combination, dimension);
  const double* cells = combination.high.data();
  const double least = kOrthogonal * std::sqrt(kernels().dot(cells, cells, dimension));
  return std::ranges::any_of(unsupported, [&](const Array& unit) {
    return std::abs(dot(unit, combination.high)) > least;
  });
}

void orthonormalise(std::vector<ExtendedVector>& vectors, Index length, ThreadPool& pool) {
  const Index count = std::ssize(vectors);
  for (ExtendedVector& vector : vectors) rescale(vector, length);
  for (Index i = 0; i < count; ++i, pool.poll()) {
    ExtendedVector unit(vectors[i].size());
    unit.add(1.0 / sqrt(dot(vectors[i].from(0), vectors[i].from(0), length)), vectors[i]);
    pool.split(count - i - 1, ceil_div(50'000, length + 1), [&](Range later) {
      for (Index k = i + 1 + later.begin; k < i + 1 + later.end; ++k) {
        vectors[k].add(-dot(unit.from(0), vectors[k].from(0), length), unit);
      }
    });
    vectors[i] = std::move(unit);
  }
}

Symmetric congruence(const Symmetric& middle, const std::vector<ExtendedVector>& rows,
                     ThreadPool& pool) {
  Symmetric result(std::ssize(rows));
  pool.split(result.size, ceil_div(500'000, middle.size * middle.size + 1), [&](Range own) {
    for (Index i = own.begin; i < own.end; ++i) {
      const ExtendedVector image = middle * rows[i];
      for (Index j = 0; j <= i; ++j) result.set(i, j, dot(image, rows[j]));
    }
  });
  return result;
}

}  // namespace gramfit::detail

namespace gramfit {

using namespace detail;

Estimates::Estimates() {
  static const auto none = std::make_shared<const EstimatesData>();
  data_ = none;
}

Estimates::Estimates(std::span<const double> coef, std::span<const double> covariance, Index df) {
  constexpr double kResolution = 1e-14;
  const Index k = std::ssize(coef);
  require(std::ssize(covariance) == k * k, Subject{"covariance"}, "has ", covariance.size(),
          " values, but ", k, " coefficients need ", k * k);
  // The coordinates are the coefficients over their errors, which makes M their correlations.
  EstimatesRecord record{.dimension = k,
                         .coef = {},
                         .standard_error = {},
                         .loadings = {},
                         .middle = {},
                         .noise = std::vector(k, kResolution),
                         .undetermined = {},
                         .unsupported = {},
                         .df = df,
                         .most_restrictions = k};
  append(record.coef, ExtendedVector(coef));
  Symmetric correlation(k);
  Array units;
  for (Index i = 0; i < k; ++i) {
    const double error = record.standard_error.emplace_back(std::sqrt(covariance[i * k + i]));
    ExtendedVector loadings(k);
    loadings.set(i, units.emplace_back(error == 0 ? 1 : error));
    append(record.loadings, loadings);
    for (Index j = 0; j <= i; ++j) {
      correlation.set(i, j, Extended(covariance[i * k + j]) / units[i] / units[j]);
    }
  }
  append(record.middle, correlation.cells);
  *this = Estimates(record);
}

Estimates::Estimates(const EstimatesRecord& record) {
  validate(record);
  const Index terms = std::ssize(record.standard_error);
  const Index d = record.dimension;
  auto data = std::make_shared<EstimatesData>();
  data->coef = vector_at(record.coef, 0, terms);
  data->standard_error = record.standard_error;
  data->dimension = d;
  data->loadings = [cells = record.loadings, d](Index j) { return vector_at(cells, j, d); };
  if (!record.middle.empty()) {
    data->middle.emplace(d).cells = vector_at(record.middle, 0, Symmetric::start(d));
  }
  data->noise.assign(record.noise.begin(), record.noise.end());
  data->scale = record.scale;
  data->undetermined = [cells = record.undetermined, terms] {
    std::vector<ExtendedVector> each;
    for (Index i = 0; 2 * i * terms < std::ssize(cells); ++i) {
      each.push_back(vector_at(cells, i, terms));
    }
    return each;
  };
  data->tolerance = record.tolerance;
  for (auto at = record.unsupported.begin(); at != record.unsupported.end(); at += d) {
    data->unsupported.emplace_back(at, at + d);
  }
  data->clustered = record.clustered;
  data->exact = record.exact;
  data->df = record.df;
  data->most_restrictions = record.most_restrictions;
  data_ = std::move(data);
}

EstimatesRecord Estimates::record() const {
  const EstimatesData& data = *data_;
  EstimatesRecord record;
  record.dimension = data.dimension;
  append(record.coef, data.coef);
  record.standard_error = data.standard_error;
  for (Index j = 0; j < size(); ++j) append(record.loadings, data.loadings(j));
  if (data.middle) append(record.middle, data.middle->cells);
  record.noise.assign(data.noise.begin(), data.noise.end());
  record.scale = data.scale;
  for (const ExtendedVector& each : data.undetermined()) append(record.undetermined, each);
  record.tolerance = data.tolerance;
  for (const Array& unit : data.unsupported) {
    record.unsupported.insert(record.unsupported.end(), unit.begin(), unit.end());
  }
  record.clustered = data.clustered;
  record.exact = data.exact;
  record.df = data.df;
  record.most_restrictions = std::min(data.most_restrictions, size());
  return record;
}

Index Estimates::size() const { return data_->coef.size(); }

std::vector<double> Estimates::covariance(const Execution& execution) const {
  const EstimatesData& data = *data_;
  const Index k = size();
  require_memory(5 * static_cast<double>(k) * static_cast<double>(k),
                 text("The covariance of ", k, " coefficients"), "Use fewer columns");
  ThreadPool pool(execution);
  std::vector<Index> terms;
  std::vector<ExtendedVector> rows;
  std::vector<double> units;
  for (Index j = 0; j < k; ++j) {
    if (std::isnan(data.standard_error[j])) continue;
    terms.push_back(j);
    units.push_back(data.scale * rescale(rows.emplace_back(data.loadings(j)), data.dimension));
  }
  std::vector<double> result(k * k, kNaN);
  pool.split(std::ssize(terms), ceil_div(500'000, k * k + 1), [&](Range own) {
    for (Index a = own.begin; a < own.end; ++a) {
      const ExtendedVector image = data.middle ? *data.middle * rows[a] : rows[a];
      for (Index b = 0; b <= a; ++b) {
        result[terms[a] * k + terms[b]] = result[terms[b] * k + terms[a]] =
            dot(image, rows[b]).high * units[a] * units[b];
      }
    }
  });
  return result;
}

}  // namespace gramfit

#include "problem/extended_columns.hpp"

#include "data/products.hpp"
#include "data/sparse.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

ExtendedColumns::ExtendedColumns(const Dataset& data, const Profile& profile, bool fit_intercept,
                                 ThreadPool& pool)
    : data_(data),
      profile_(profile),
      fit_intercept_(fit_intercept),
      pool_(pool),
      roots_(data.rows()) {
  for (Index i = 0; i < data.rows(); ++i) roots_.set(i, sqrt(Extended(profile.weights[i])));
}

void ExtendedColumns::remove_mean(ExtendedVector& weighted) const {
  if (fit_intercept_) weighted.add(-dot(roots_, weighted) / dot(roots_, roots_), roots_);
}

ExtendedVector ExtendedColumns::read(const Matrix& matrix, Index column, Index place) const {
  const Index n = data_.rows();
  ExtendedVector cells(padded(n));
  matrix.read_columns({0, n}, {column, column + 1}, nullptr, cells.high.data(), 0);
  matrix.each_remainder({0, n}, {column, column + 1},
                        [&](Index i, Index /*j*/, double remainder) { cells.low[i] = remainder; });
  return weigh(cells, profile_.centre.high[place]);
}

ExtendedVector ExtendedColumns::weigh(const ExtendedVector& cells, double centre) const {
  ExtendedVector weighted(data_.rows());
  for (Index i = 0; i < data_.rows(); ++i) {
    if (profile_.weights[i] > 0) weighted.set(i, roots_[i] * (cells[i] - centre));
  }
  remove_mean(weighted);
  return weighted;
}

ExtendedVector ExtendedColumns::predictions(const Array& coef) const {
  const Index n = data_.rows();
  const auto multiply = [&](Range cols, double* sums) {
    data_.x().multiply({0, n}, cols, profile_.centre.high.data(), {coef.data(), 0, 1},
                       {sums, 0, 1});
  };
  const Array sums =
      sum_over_parts(data_.features(), data_.x().cells(), padded(n), pool_, multiply);
  return weigh(ExtendedVector(sums), 0);
}

/// Once the vector has no mean, the features need no centring.
ExtendedVector ExtendedColumns::row_factors(ExtendedVector weighted) const {
  remove_mean(weighted);
  ExtendedVector factors(padded(data_.rows()));
  for (Index i = 0; i < data_.rows(); ++i) factors.set(i, weighted[i] * roots_[i]);
  return factors;
}

template <class Visit>
void ExtendedColumns::each_column(const Visit& visit) const {
  const Index n = data_.rows();
  const Index width = std::clamp<Index>(padded(60'000 / n), 2 * kPadding, 64);
  pool_.split(data_.features(), columns_per_task(), [&](Range part) {
    VectorBuffer cells(width, n);
    for (Index first = part.begin; first < part.end; first += width) {
      const Range cols{first, std::min(first + width, part.end)};
      data_.x().read_columns({0, n}, cols, nullptr, cells[0], cells.stride());
      for (Index j = 0; j < cols.size(); ++j) {
        double* column = cells[j];
        for (Index i = 0; i < n && profile_.rows < n; ++i)
          column[i] = profile_.weights[i] > 0 ? column[i] : 0;
        visit(first + j, ExtendedCells{column, nullptr});
      }
      pool_.poll();
    }
  });
}

Index ExtendedColumns::columns_per_task() const {
  return padded(std::max(ceil_div(data_.features(), 16), 100'000 / data_.rows()));
}

ExtendedVector ExtendedColumns::correlate(ExtendedVector weighted, Precision precision) const {
  const Index n = data_.rows();
  const ExtendedVector factors = row_factors(std::move(weighted));
  ExtendedVector sums(data_.features());
  const auto add = [&](Index i, Index j, double cell) {
    if (profile_.weights[i] > 0) sums.set(j, sums[j] + factors[i] * cell);
  };
  if (precision == Precision::standard) {
    profile_.correlate(data_, {factors.high.data(), 0, 1}, {sums.high.data(), 0, 1}, pool_);
  } else if (const SparseMatrix* sparse = data_.x().sparse()) {
    const Compressed& columns = sparse->by_columns();
    for (Index j = 0; j < data_.features(); ++j) {
      for (Index at = columns.starts[j]; at < columns.starts[j + 1]; ++at)
        add(columns.indices[at], j, columns.values[at]);
    }
  } else {
    each_column([&](Index j, ExtendedCells cells) { sums.set(j, dot(cells, factors.from(0), n)); });
    data_.x().each_remainder({0, n}, {0, data_.features()}, add);
  }
  return sums;
}

template <class FactorOf>
ExtendedVector ExtendedColumns::combination(const FactorOf& factor_of) const {
  const Index per_task = columns_per_task();
  std::vector sums(ceil_div(data_.features(), per_task), ExtendedVector(data_.rows()));
  each_column([&](Index j, ExtendedCells cells) {
    const Extended factor = factor_of(j, cells);
    if (factor.high != 0) sums[j / per_task].add(0, data_.rows(), factor, cells);
  });
  for (Index k = 1; k < std::ssize(sums); ++k) sums[0].add(1.0, sums[k]);
  return weigh(sums[0], 0);
}

ExtendedVector ExtendedColumns::exact_predictions(const Array& coef) const {
  return combination([&](Index j, ExtendedCells /*cells*/) { return coef[j]; });
}

ExtendedVector ExtendedColumns::times_row_products(ExtendedVector weighted,
                                                   const Array& scales) const {
  const ExtendedVector factors = row_factors(std::move(weighted));
  return combination([&](Index j, ExtendedCells cells) {
    return scales[j] == 0 ? 0.0 : dot(cells, factors.from(0), data_.rows()) * scales[j] * scales[j];
  });
}

}  // namespace gramfit::detail

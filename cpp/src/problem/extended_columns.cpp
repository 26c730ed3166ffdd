#include "problem/extended_columns.hpp"

#include "data/products.hpp"
#include "data/sparse.hpp"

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

ExtendedVector ExtendedColumns::correlate(ExtendedVector weighted, Precision precision) const {
  const Index n = data_.rows();
  // Once the vector has no mean, the features need no centring.
  remove_mean(weighted);
  ExtendedVector factors(padded(n));
  for (Index i = 0; i < n; ++i) factors.set(i, weighted[i] * roots_[i]);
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
    pool_.split(data_.features(), 64, [&](Range cols) {
      const Index stride = vector_stride(n);
      Array cells(cols.size() * stride);
      data_.x().read_columns({0, n}, cols, nullptr, cells.data(), stride);
      for (Index j = 0; j < cols.size(); ++j) {
        double* column = &cells[j * stride];
        for (Index i = 0; i < n; ++i) column[i] = profile_.weights[i] > 0 ? column[i] : 0;
        sums.set(cols.begin + j, dot({column, nullptr}, factors.from(0), n));
      }
      data_.x().each_remainder({0, n}, cols, [&](Index i, Index j, double remainder) {
        add(i, cols.begin + j, remainder);
      });
    });
  }
  return sums;
}

}  // namespace gramfit::detail

#include "data/computed.hpp"

#include <algorithm>

#include "data/dense.hpp"
#include "data/rounding.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

std::vector<double> ComputedMatrix::epsilon() const { return std::vector(cols(), kEpsilon); }

void ComputedMatrix::read_columns(Range rows, Range cols, const double* shift, double* out,
                                  Index stride) const {
  compute_(rows, cols, {out, stride, cols.size()});
  for (Index j = 0; shift != nullptr && j < cols.size(); ++j) {
    const double amount = shift[cols.begin + j];
    if (amount == 0) continue;
    std::for_each_n(out + j * stride, rows.size(), [amount](double& cell) { cell -= amount; });
  }
}

void ComputedMatrix::each_rounded_segment(Range rows, Range cols,
                                          const RoundedSegment& take) const {
  if (precision_ == Precision::standard) return;
  VectorBuffer high(cols.size(), rows.size());
  VectorBuffer low(cols.size(), rows.size());
  compute_(rows, cols, {high[0], high.stride(), cols.size(), low[0]});
  for (Index j = 0; j < cols.size(); ++j) take({0, rows.size()}, j, low[j]);
}

std::shared_ptr<const Matrix> ComputedMatrix::take(std::span<const Index> rows,
                                                   ThreadPool& /*pool*/) const {
  const auto gather = [compute = compute_, chosen = std::vector(rows.begin(), rows.end())](
                          Range some, Range cols, const MutableVectors& out) {
    const Index count = cols.size();
    VectorBuffer row(2 * count, 1);
    for (Index i = 0; i < padded(some.size()); ++i) {
      row.clear();
      if (i < some.size()) {
        const Index from = chosen[some.begin + i];
        compute({from, from + 1}, cols, {row[0], row.stride(), count, row[count]});
      }
      for (Index j = 0; j < count; ++j) {
        out.high[j * out.stride + i] = row[j][0];
        if (out.low != nullptr) out.low[j * out.stride + i] = row[count + j][0];
      }
    }
  };
  return std::make_shared<ComputedMatrix>(std::ssize(rows), cols(), precision_, gather);
}

template <class Body>
void ComputedMatrix::with_copy(Range rows, Range cols, const Body& body) const {
  VectorBuffer copy(cols.end, rows.size());
  read_columns(rows, cols, nullptr, copy[cols.begin], copy.stride());
  body(DenseMatrix(strided(copy[0], rows.size(), cols.end, 1, copy.stride())));
}

void ComputedMatrix::multiply(Range rows, Range cols, const double* shift, const Vectors& coef,
                              const MutableVectors& out) const {
  with_copy(rows, cols,
            [&](const Matrix& copy) { copy.multiply({0, rows.size()}, cols, shift, coef, out); });
}

void ComputedMatrix::correlate(Range rows, Range cols, const Correlation& job) const {
  with_copy(rows, cols, [&](const Matrix& copy) { copy.correlate({0, rows.size()}, cols, job); });
}

}  // namespace gramfit::detail

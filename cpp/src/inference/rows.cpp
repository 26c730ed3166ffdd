#include "inference/rows.hpp"

#include <algorithm>
#include <cmath>

namespace gramfit::detail {
namespace {

/// Double precision may lose this factor to cancellation, which leaves twelve digits.
constexpr double kMaxCancellation = 1e4;

}  // namespace

RowBlock::RowBlock(Index columns, Range rows, bool exact)
    : length(padded(rows.size())),
      weights(length),
      high(columns, length),
      low(exact ? columns : 0, length) {}

RowBlock::RowBlock(const Matrix& x, Range rows, const MomentsData& sums, bool exact)
    : RowBlock(x.cols(), rows, exact) {
  std::fill_n(weights.begin(), rows.size(), 1.0);
  x.read_columns(rows, {0, x.cols()}, exact ? nullptr : sums.mean.high.data(), high[0],
                 high.stride());
  centre(sums, exact, false);
  if (exact)
    x.each_remainder(rows, {0, x.cols()}, [this](auto... cell) { add_remainder(cell...); });
}

RowBlock::RowBlock(const Dataset& data, Range rows, const MomentsData& sums, bool exact)
    : RowBlock(data.features() + data.targets(), rows, exact) {
  const Index p = data.features();
  const double* mean = sums.mean.high.data();
  data.read_weights(rows, weights.data());
  data.x().read_columns(rows, {0, p}, exact ? nullptr : mean, high[0], high.stride());
  data.y().read_columns(rows, {0, data.targets()}, exact ? nullptr : mean + p, high[p],
                        high.stride());
  centre(sums, exact, data.weights() != nullptr);
  if (exact) data.each_remainder(rows, [this](auto... cell) { add_remainder(cell...); });
}

void RowBlock::add_remainder(Index row, Index column, double remainder) {
  if (weights[row] > 0) add_to(high[column][row], low[column][row], remainder);
}

void RowBlock::centre(const MomentsData& sums, bool exact, bool weighted) {
  if (!exact && (!weighted || std::ranges::count(weights, 0.0) == 0)) return;
  Array observed(length);
  std::ranges::transform(weights, observed.begin(), [](double w) { return w > 0 ? 1.0 : 0.0; });
  MutableVectors cells = high.out();
  if (exact) cells.low = low[0];
  kernels().transform(cells, length, {.per_vector = exact ? sums.mean.high.data() : nullptr},
                      {observed.data(), 0, 1}, true);
}

void Combinations::add(ExtendedVector factors, double length, const MomentsData& sums) {
  double terms = 0;
  for (Index j = 0; j < factors.size(); ++j) {
    terms += factors.high[j] * sums.squares(j).high * factors.high[j];
  }
  const bool cancels = std::sqrt(terms) > kMaxCancellation * length;
  const Extended offset = -dot(factors.from(0), {sums.mean.low.data(), nullptr}, factors.size());
  cancels_ = cancels_ || cancels;
  each_.push_back({std::move(factors), offset, cancels});

  const Index group = (size() - 1) / kGroup;
  widths_.resize(group + 1);
  widths_[group] = std::max(widths_[group], each_.back().factors.size());
  if (group < std::ssize(groups_)) groups_.pop_back();
  VectorBuffer& rounded = groups_.emplace_back(kGroup, widths_[group]);
  for (Index i = group * kGroup; i < size(); ++i) {
    std::ranges::copy(each_[i].factors.high, rounded[i % kGroup]);
  }
}

void Combinations::apply(const RowBlock& block, const MutableVectors& out) const {
  const Index n = block.length;
  for (Index g = 0; g < std::ssize(groups_); ++g) {
    const Range own = piece(g, kGroup, size());
    for (Index i = own.begin; i < own.end; ++i) {
      std::fill_n(out.high + i * out.stride, n, each_[i].offset.high);
    }
    kernels().contract({{block.high[0], Element::f64, n, widths_[g], 1, block.high.stride()},
                        {},
                        {groups_[g][0], groups_[g].stride(), own.size()},
                        {out.high + own.begin * out.stride, out.stride, own.size()}});
  }
  Array low(cancels_ ? n : 0);
  for (Index i = 0; i < size(); ++i) {
    const Combination& combination = each_[i];
    if (!combination.cancels) continue;
    double* high = out.high + i * out.stride;
    std::fill_n(high, n, combination.offset.high);
    std::ranges::fill(low, combination.offset.low);
    for (Index j = 0; j < combination.factors.size(); ++j) {
      kernels().add_scaled_extended({high, low.data()},
                                    {combination.factors.high[j], combination.factors.low[j]},
                                    {block.high[j], block.low[j]}, n);
    }
  }
}

void combine(const Vectors& vectors, Index length, const VectorBuffer& factors,
             const MutableVectors& out) {
  constexpr Index kAtOnce = 4;
  for (Index j = 0; j < factors.count(); ++j) std::fill_n(out.high + j * out.stride, length, 0.0);
  for (Index j = 0; j < factors.count(); j += kAtOnce) {
    const Index count = std::min(kAtOnce, factors.count() - j);
    kernels().contract({{vectors.high, Element::f64, length, vectors.count, 1, vectors.stride},
                        {},
                        {factors[j], factors.stride(), count},
                        {out.high + j * out.stride, out.stride, count}});
  }
}

void add_squares(const MutableVectors& vectors, Index length, double* out) {
  const Index stride = vectors.stride;
  Index l = 0;
  for (; l + 4 <= vectors.count; l += 4) {  // a quarter of the stores
    const double* a = vectors.high + l * stride;
    const double* b = a + stride;
    const double* c = b + stride;
    const double* d = c + stride;
    for (Index i = 0; i < length; ++i)
      out[i] += (a[i] * a[i] + b[i] * b[i]) + (c[i] * c[i] + d[i] * d[i]);
  }
  for (; l < vectors.count; ++l) {
    const double* vector = vectors.high + l * stride;
    for (Index i = 0; i < length; ++i) out[i] += vector[i] * vector[i];
  }
}

}  // namespace gramfit::detail

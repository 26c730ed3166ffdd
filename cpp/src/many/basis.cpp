#include "many/basis.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/rounding.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMostTries = 4;

/// Of two lower triangular matrices.
std::vector<double> product(const std::vector<double>& a, const std::vector<double>& b, Index p) {
  std::vector<double> result(p * p);
  for (Index i = 0; i < p; ++i) {
    for (Index k = 0; k <= i; ++k) {
      const double factor = a[i * p + k];
      for (Index j = 0; j <= k; ++j) result[i * p + j] += factor * b[k * p + j];
    }
  }
  return result;
}

std::vector<double> magnitudes(std::vector<double> cells) {
  for (double& cell : cells) cell = std::abs(cell);
  return cells;
}

}  // namespace

Basis::Basis(const Matrix& x) : p_(x.cols()), proposal_(p_ * p_) {
  for (const double each : x.epsilon()) rounding_ = std::max(rounding_, rounding_error(each));
}

void Basis::refit(const WindowRun& run, const MomentsData* core, const BatchModel& model,
                  const BatchResults& results, double* workspace) {
  const Index tail_at = padded(run.head.length) + kPadding;
  const Index length = tail_at + run.tail.length + 2 * kPadding;
  if (rows_.stride() < length) rows_ = VectorBuffer(p_ + 1, length);
  ExtendedVector pivot(p_ + 1);
  std::copy_n(run.shift, p_ + 1, pivot.high.begin());
  Array sums(core != nullptr ? Symmetric::start(p_ + 2) : 0);
  factors_.assign(p_ * p_, 0);
  for (Index j = 0; j < p_; ++j) factors_[j * p_ + j] = 1;

  for (Index tries = 0, before = run.count + 1; tries < kMostTries; ++tries) {
    const Index left = std::count(results.verdict, results.verdict + run.count, Verdict::doubtful);
    if (left == 0 || left == std::exchange(before, left)) return;
    take_proposal();
    const BatchBasis basis{p_, factors_.data(), growth_.data(), rounding_};
    const auto rebase = [&](const Stretch& rows, Index at, Index beyond) {
      const MutableVectors to{rows_[0] + at, rows_.stride(), p_ + 1};
      batch_kernels().rebase(basis, {rows.cells, rows.stride, nullptr, rows.length + beyond},
                             run.shift, to, workspace);
      return Stretch{to.high, to.stride, rows.weights, rows.length};
    };
    const ExtendedVector shift = of(pivot);
    WindowRun rebased = run;
    rebased.head = rebase(run.head, 0, 0);
    rebased.tail = rebase(run.tail, tail_at, 1);
    rebased.shift = shift.high.data();
    rebased.basis = &basis;
    if (core != nullptr) {
      write_sums(of(*core, run.shift), Array(p_ + 1), sums);
      rebased.core = sums.data();
    }
    batch_kernels().solve_windows(rebased, model, results, workspace);
  }
}

void Basis::take_proposal() {
  factors_ = product(proposal_, factors_, p_);
  std::vector<double> inverse(p_ * p_);
  for (Index i = 0; i < p_; ++i) {
    inverse[i * p_ + i] = 1;
    for (Index k = 0; k < i; ++k) {
      const double factor = factors_[i * p_ + k];
      for (Index j = 0; j <= k; ++j) inverse[i * p_ + j] -= factor * inverse[k * p_ + j];
    }
  }
  growth_ = product(magnitudes(factors_), magnitudes(inverse), p_);
}

template <class Cell>
Extended Basis::combine(Index k, const Cell& cell) const {
  Extended sum = cell(k);
  for (Index j = 0; j < k; ++j) sum += cell(j) * factors_[k * p_ + j];
  return sum;
}

ExtendedVector Basis::of(const ExtendedVector& row) const {
  ExtendedVector result = row;
  for (Index k = 0; k < p_; ++k) result.set(k, combine(k, [&](Index j) { return row[j]; }));
  return result;
}

MomentsData Basis::of(MomentsData moments, const double* shift) const {
  for (Index j = 0; j <= p_; ++j) moments.mean.set(j, moments.mean[j] - Extended{shift[j]});
  moments.mean = of(moments.mean);
  moments.xy[0] = of(moments.xy[0]);
  // From the last row up, since each needs the old products of the columns up to its own.
  ExtendedVector mixed(p_);
  for (Index k = p_; k-- > 0;) {
    for (Index m = 0; m <= k; ++m) {
      mixed.set(m, combine(k, [&](Index j) { return moments.xx(std::max(j, m), std::min(j, m)); }));
    }
    for (Index m = 0; m <= k; ++m) {
      moments.xx.cells.set(Symmetric::start(k) + m, combine(m, [&](Index j) { return mixed[j]; }));
    }
  }
  return moments;
}

}  // namespace gramfit::detail

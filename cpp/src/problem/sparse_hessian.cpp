#include "problem/sparse_hessian.hpp"

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <utility>

#include "data/products.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kCachedBytes = Index{1} << 20;

template <class T>
constexpr Index kDoublesIn = std::is_same_v<T, Double2> ? 2 : 1;

double lane(double value, Index /*lane*/) { return value; }
double lane(Double2 value, Index lane) { return value[lane]; }

/// Room for `count` values of a type that is made of doubles.
template <class T>
T* as_cells(Array& array, Index count) {
  array.resize(std::max<Index>(std::ssize(array), count * kDoublesIn<T>));
  return reinterpret_cast<T*>(array.data());
}

/// Very many targets keep the threads busy, so their products are not cut.
Index parts_for(const Dataset& data) {
  constexpr Index kManyTargets = 64;
  return data.targets() >= kManyTargets ? 1 : parts_of_sum(data.x().cells(), data.features());
}

}  // namespace

std::unique_ptr<SparseHessian> SparseHessian::of(const Dataset& data, const Profile& profile,
                                                 ThreadPool& pool) {
  const SparseMatrix* x = data.x().sparse();
  if (x == nullptr || !profile.row_mask.empty() ||
      !fits_in_memory(4 * static_cast<double>(x->cells())))
    return nullptr;
  const Index p = data.features();
  Array centre(profile.centre.high.begin(), profile.centre.high.begin() + p);
  Array shift(x->full_columns().empty() ? 0 : p);
  for (const Index j : x->full_columns())
    shift[j] = std::exchange(centre[j], profile.centre.low[j]);
  // Weights can give a large mean even to a column with implicit zeros.
  for (Index j = 0; profile.large_mean && j < p; ++j) {
    if (!profile.constant[j] && profile.weight * centre[j] * centre[j] > 1e4 * profile.squares[j])
      return nullptr;
  }
  return std::make_unique<SparseHessian>(data, profile, shift, std::move(centre), pool);
}

SparseHessian::SparseHessian(const Dataset& data, const Profile& profile, const Array& shift,
                             Array centre, ThreadPool& pool)
    : x_(*data.x().sparse(), shift.empty() ? nullptr : shift.data(), parts_for(data), pool),
      profile_(profile),
      weighted_(data.weights() != nullptr),
      centre_(std::move(centre)),
      pool_(pool) {}

void SparseHessian::multiply(std::span<Direction* const> directions) const {
  // For each part of the rows: its sums by column, its copy of the coefficients, and a panel's
  // fitted values. Last, the two vectors interleaved.
  std::vector<Array>& scratch = directions.front()->scratch;
  scratch.resize(3 * x_.parts() + 1);
  const Index p = std::ssize(centre_);
  const double* first = directions.front()->vector.data();
  const double* second = directions.back()->vector.data();
  Double2* both = directions.size() == 2 ? as_cells<Double2>(scratch.back(), p) : nullptr;
  const Double2 offset = sum_over_blocks(p, pool_, [&](Range cols) {
    const auto at_centre = [&](const double* coef) {
      return kernels().dot(&centre_[cols.begin], coef + cols.begin, cols.size());
    };
    if (both == nullptr) return Double2{at_centre(first), 0};
    for (Index j = cols.begin; j < cols.end; ++j) both[j] = Double2{first[j], second[j]};
    return Double2{at_centre(first), at_centre(second)};
  });
  both != nullptr ? multiply<Double2>(both, offset, directions)
                  : multiply<double>(first, offset[0], directions);
}

template <class T>
void SparseHessian::multiply(const T* coef, T offset,
                             std::span<Direction* const> directions) const {
  std::vector<Array>& scratch = directions.front()->scratch;
  constexpr Index kCount = kDoublesIn<T>;
  const Index p = std::ssize(centre_);
  // Reading at random what another core has written is slower than copying it first.
  const bool copies = pool_.workers(x_.parts()) > 1 && p * Index{sizeof(T)} <= kCachedBytes;
  std::vector<T> totals(x_.parts());
  pool_.run(x_.parts(), [&](Index part, int /*worker*/) {
    T* sums = as_cells<T>(scratch[3 * part], p);
    std::fill_n(scratch[3 * part].data(), kCount * p, 0.0);
    const T* own = coef;
    if (copies) own = std::copy_n(coef, p, as_cells<T>(scratch[3 * part + 1], p)) - p;
    T total{};
    for (Index panel = x_.panels(part).begin; panel < x_.panels(part).end; ++panel) {
      const Range rows = x_.rows(panel);
      const double* weights = profile_.weights.data() + rows.begin;
      T* fitted = as_cells<T>(scratch[3 * part + 2], rows.size());
      std::fill_n(fitted, rows.size(), -offset);
      x_.multiply(panel, own, fitted);
      for (Index i = 0; weighted_ && i < rows.size(); ++i) fitted[i] *= weights[i];
      total += std::reduce(fitted, fitted + rows.size(), T{});
      x_.correlate(panel, fitted, sums);
      pool_.poll();
    }
    totals[part] = total;
  });
  const T total = std::accumulate(totals.begin(), totals.end(), T{});
  sum_over_blocks(p, pool_, [&](Range cols) {
    for (Index v = 0; v < kCount; ++v) {
      double* image = directions[v]->image.data();
      const double factor = lane(total, v);
      const double* sums = scratch[0].data() + v;
      for (Index j = cols.begin; j < cols.end; ++j)
        image[j] = factor * centre_[j] - sums[kCount * j];
      for (Index part = 1; part < x_.parts(); ++part) {
        sums = scratch[3 * part].data() + v;
        for (Index j = cols.begin; j < cols.end; ++j) image[j] -= sums[kCount * j];
      }
    }
    return Double2{};
  });
}

double SparseHessian::residual_squares(Index target, const Array& coef) const {
  const double offset = dot(centre_, coef);
  Array squares(x_.parts());
  pool_.run(x_.parts(), [&](Index part, int /*worker*/) {
    Array errors;
    for (Index panel = x_.panels(part).begin; panel < x_.panels(part).end; ++panel) {
      const Range rows = x_.rows(panel);
      errors.assign(rows.size(), -offset);
      x_.multiply(panel, coef.data(), errors.data());
      if (target != Problem::kNoTarget) {
        kernels().add_scaled(errors.data(), -1, profile_.responses[target].data() + rows.begin,
                             rows.size());
      }
      for (double& error : errors) error *= error;
      squares[part] +=
          kernels().dot(errors.data(), profile_.weights.data() + rows.begin, rows.size());
      pool_.poll();
    }
  });
  return std::accumulate(squares.begin(), squares.end(), 0.0);
}

}  // namespace gramfit::detail

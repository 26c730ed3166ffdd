#include "moments/sparse_gram.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "data/sparse.hpp"

namespace gramfit::detail {
namespace {

/// The longest vector for which the product of mantissas in `sqrt_weights` cannot overflow.
constexpr Index kMaxRoots = 512;

/// Enough rows to hold several entries of each column, since each may have to be searched for them.
Index block_rows(const Matrix& x) {
  const Index per_column = x.cells() / x.cols() + 1;
  return padded(std::clamp<Index>(64 * x.rows() / per_column, 512, 65'536));
}

/// The lower triangle of the cross-products of [1, X, y], for one task's rows.
class RowSums {
 public:
  RowSums(const Dataset& data, std::span<const double> shift)
      : data_(data), shift_(shift), cells_(Symmetric::start(std::ssize(shift) + 1)) {
    for (Index j = 0; j < data.features(); ++j) {
      if (shift[j] != 0) shifted_.push_back(j);
    }
  }

  void add(Range rows, ThreadPool& pool) {
    const Index k = data_.targets();
    Array weights(height_);
    ExtendedVector targets(k * height_);
    for (Index first = rows.begin; first < rows.end; first += height_) {
      const Range block{first, std::min(first + height_, rows.end)};
      const Compressed x = data_.x().sparse()->some_rows(block);
      data_.read_weights(block, weights.data());
      data_.y().read_columns(block, {0, k}, nullptr, targets.high.data(), height_);
      std::ranges::fill(targets.low, 0.0);
      data_.y().each_remainder(block, {0, k}, [&](Index i, Index t, double remainder) {
        targets.low[t * height_ + i] = remainder;
      });
      for (Index i = 0; i < block.size(); ++i) {
        if (weights[i] == 0 && data_.skips_zero_weight()) continue;
        list_entries(x, i, targets.from(i));
        const double weight = weights[i] < 0 ? std::nan("") : weights[i];
        kernels().add_sparse_outer(cells_.data(), weight, entries_.data(), std::ssize(entries_));
        if (entries_.size() > 256 || i % 512 == 0) pool.poll();
      }
      for (Index i = 0; i < block.size(); i += kMaxRoots) {
        const Index length = padded(std::min(kMaxRoots, block.size() - i));
        const WeightTotals weight_totals = kernels().sqrt_weights(&weights[i], nullptr, length);
        totals_ = {totals_.positive + weight_totals.positive,
                   totals_.log_sum + weight_totals.log_sum};
      }
      pool.poll();
    }
  }

  void add_to(Gram& total) const {
    const Index shared = total.shared.size;
    for (Index at = 0; at < Symmetric::start(shared); ++at) {
      total.shared.cells.set(at, total.shared.cells[at] + cells_[at]);
    }
    for (Index i = shared; ExtendedVector& products : total.others) {
      for (Index j = 0; j <= shared; ++j) {
        products.set(j, products[j] + cells_[Symmetric::start(i) + (j < shared ? j : i)]);
      }
      ++i;
    }
    total.weight_totals = {total.weight_totals.positive + totals_.positive,
                           total.weight_totals.log_sum + totals_.log_sum};
  }

 private:
  void list_entries(const Compressed& x, Index row, ExtendedCells targets) {
    const auto put = [&](Index column, double value) {
      const Extended cell = Extended::sum(value, -shift_[column]);
      entries_.push_back({column + 1, {cell.high, cell.low}});
    };
    entries_.assign(1, {0, {1, 0}});
    auto next = shifted_.begin();
    for (Index at = x.starts[row]; at < x.starts[row + 1]; ++at) {
      const Index j = x.indices[at];
      for (; next != shifted_.end() && *next <= j; ++next) {
        if (*next < j) put(*next, 0);
      }
      put(j, x.values[at]);
    }
    for (; next != shifted_.end(); ++next) put(*next, 0);
    for (Index t = 0; t < data_.targets(); ++t) {
      put(data_.features() + t, targets.high[t * height_]);
      if (const double remainder = targets.low[t * height_]; remainder != 0) {
        detail::add_to(entries_.back().value.high, entries_.back().value.low, remainder);
      }
    }
  }

  const Dataset& data_;
  Index height_ = block_rows(data_.x());
  std::span<const double> shift_;
  std::vector<Index> shifted_;
  std::vector<SparseEntry> entries_;
  std::vector<Pair<double>> cells_;
  WeightTotals totals_ = {0, 0};
};

}  // namespace

bool suits_sparse_gram(const Dataset& data) {
  const Index per_row = data.x().cells() / data.rows() + data.targets() + 2;
  return data.x().sparse() != nullptr && 10 * per_row < data.features() + 40;
}

Gram sparse_gram(const Dataset& data, Range rows, std::span<const double> shift, ThreadPool& pool) {
  const Index shared = data.features() + 1;
  Gram total{Symmetric(shared), std::vector(data.targets(), ExtendedVector(shared + 1))};
  // Each task must outweigh the triangle that it clears and adds to the total.
  const Index per_row = data.x().cells() / data.rows() + 3;
  const double work = static_cast<double>(rows.size()) * std::pow(per_row, 2);
  const double worthwhile = work / (16 * std::pow(shared + data.targets(), 2) + 400'000);
  const auto tasks =
      static_cast<Index>(std::bit_floor(static_cast<unsigned>(std::clamp(worthwhile, 1.0, 64.0))));
  std::atomic<Index> added = 0;
  pool.run(tasks, [&](Index task, int /*worker*/) {
    const Range own = piece(task, ceil_div(rows.size(), tasks), rows.size());
    RowSums sums(data, shift);
    sums.add({rows.begin + own.begin, rows.begin + own.end}, pool);
    pool.wait_until([&] { return added == task; });
    sums.add_to(total);
    ++added;
  });
  return total;
}

}  // namespace gramfit::detail

#include "problem/residual_sets.hpp"

#include <algorithm>
#include <cmath>

#include "data/scattered.hpp"
#include "data/sparse.hpp"
#include "linalg/gram.hpp"
#include "problem/subproblem.hpp"
#include "support/text.hpp"

namespace gramfit::detail {
namespace {

/// Columns and residuals are scaled by the square roots of the weights. A state's last element is
/// an offset yet to be added to every residual, so that sparse columns are centred implicitly.
class ResidualSet : public WorkingSet {
 public:
  ResidualSet(const Dataset& data, const Profile& profile, Index target, ThreadPool& pool)
      : data_(data),
        profile_(profile),
        pool_(pool),
        length_(padded(data.rows())),
        roots_(length_),
        origin_(length_ + 1) {
    for (Index i = 0; i < length_; ++i) {
      roots_[i] = std::sqrt(profile.weights[i]);
      origin_[i] = roots_[i] * profile.responses[target][i];
    }
  }

  [[nodiscard]] const Array& origin() const override { return origin_; }

  [[nodiscard]] double along(Positions /*positions*/, const Array& /*direction*/,
                             const Array& image, const Array& state) const override {
    return profile_.weight * image.back() * state.back() -
           kernels_.dot(image.data(), state.data(), length_);
  }

  [[nodiscard]] std::vector<Array> correlations(std::span<const Array> states) const override {
    // The dense kernel takes one vector or four, at much the same cost.
    const bool by_fours = states.size() > 1 && data_.x().sparse() == nullptr;
    const Index count = by_fours ? ceil_div(std::ssize(states), 4) * 4 : std::ssize(states);
    const Index stride = vector_stride(length_);
    const Index pitch = vector_stride(data_.features());
    Array operands(count * stride);
    for (Index v = 0; v < std::ssize(states); ++v) {
      for (Index i = 0; i < length_; ++i) {
        operands[v * stride + i] = roots_[i] * (states[v][i] + states[v].back() * roots_[i]);
      }
    }
    Array sums(count * pitch);
    profile_.correlate(data_, {operands.data(), stride, count}, {sums.data(), pitch, count}, pool_);
    std::vector<Array> each;
    each.reserve(states.size());
    for (Index v = 0; v < std::ssize(states); ++v) {
      each.emplace_back(&sums[v * pitch], &sums[v * pitch] + data_.features());
    }
    return each;
  }

  [[nodiscard]] double residual_squares(const Array& /*coef*/, const Array& state) const override {
    Array residuals(state.begin(), state.end() - 1);
    kernels_.add_scaled(residuals.data(), state.back(), roots_.data(), length_);
    return kernels_.dot(residuals.data(), residuals.data(), length_);
  }

 protected:
  const Kernels& kernels_ = kernels();
  const Dataset& data_;
  const Profile& profile_;
  ThreadPool& pool_;
  Index length_;
  Array roots_;
  Array origin_;
};

class DenseSet final : public ResidualSet {
 public:
  using ResidualSet::ResidualSet;

  /// Columns that stay keep their copies, and new ones take the places of those that go.
  void choose(std::vector<Index>& columns) override {
    std::vector<double*> vectors(columns.size());
    std::vector<Index> entering;
    Index old = 0;
    for (Index a = 0; a <= std::ssize(columns); ++a) {
      const Index column = a < std::ssize(columns) ? columns[a] : data_.features();
      for (; old < std::ssize(columns_) && columns_[old] < column; ++old) {
        free_.push_back(vectors_[old]);
      }
      if (old < std::ssize(columns_) && columns_[old] == column) {
        vectors[a] = vectors_[old++];
      } else if (a < std::ssize(columns)) {
        entering.push_back(a);
      }
    }
    reserve(std::ssize(entering) - std::ssize(free_));
    for (const Index a : entering) {
      vectors[a] = free_.back();
      free_.pop_back();
    }
    columns_ = columns;
    vectors_ = std::move(vectors);
    gather(entering);
  }

  void move(Index position, double change, Array& state) const override {
    kernels_.add_scaled(state.data(), -change, vectors_[position], length_);
  }

  [[nodiscard]] double correlation(Index position, const Array& state) const override {
    return kernels_.dot(vectors_[position], state.data(), length_);
  }

  double sweep(Subproblem& subproblem, Positions active) const override {
    return subproblem.sweep(*this, active);
  }

  void products(Positions positions, Index first, const MutableVectors& out) const override {
    const Index size = std::ssize(positions);
    const Index count = size - first;
    if (count * length_ < 16'000) {  // few enough to stay in cache, unpacked
      for (Index j = 0; j < size; ++j) {
        for (Index i = std::max(j, first); i < size; ++i) {
          out.high[(i - first) * out.stride + j] =
              kernels_.dot(vectors_[positions[i]], vectors_[positions[j]], length_);
        }
      }
      return;
    }
    // The new columns go first, as `gram`'s shared vectors.
    const auto fill = [&](Range rows, Panel& panel) {
      for (Index i = 0; i < size; ++i) {
        const double* vector = vectors_[positions[(first + i) % size]];
        std::copy(vector + rows.begin, vector + rows.end, panel.slice(i, 1).high);
      }
    };
    const Gram sums = gram({size, count, {0, length_}, fill, nullptr}, Precision::standard, pool_);
    for (Index i = 0; i < count; ++i) {
      double* row = out.high + i * out.stride;
      for (Index j = 0; j < first; ++j) row[j] = sums.others[j].high[i];
      std::copy_n(sums.shared.row(i).high, i + 1, row + first);
    }
  }

  [[nodiscard]] Index dense_length() const override { return length_; }
  [[nodiscard]] const double* dense_column(Index position) const override {
    return vectors_[position];
  }

  [[nodiscard]] Costs costs() const override {
    const auto n = static_cast<double>(length_);
    return {10 + 0.2 * n, 2 + 0.02 * n, 0.1 * static_cast<double>(data_.x().cells())};
  }

 private:
  void reserve(Index count) {
    if (count <= 0) return;
    const Index stride = vector_stride(length_);
    require_memory(static_cast<double>((count + std::ssize(columns_)) * stride),
                   text("A working set of ", count + std::ssize(columns_), " columns"),
                   "Raise alpha, or use the solver 'gd', which copies no columns");
    double* cells = storage_.emplace_back(count * stride).data();
    for (Index i = count - 1; i >= 0; --i) free_.push_back(cells + i * stride);
  }

  /// Goes a few rows at a time, so that row-major data shares its cache lines and pages.
  void gather(Positions positions) {
    constexpr Index kRows = 128;
    const Index rows_per_task = kRows * (1 + 256 / (std::ssize(positions) + 1));
    std::vector<Index> columns;
    for (const Index a : positions) columns.push_back(columns_[a]);
    pool_.split(data_.rows(), rows_per_task, [&](Range rows) {
      std::vector<double*> vectors;
      for (const Index a : positions) vectors.push_back(vectors_[a] + rows.begin);
      read_chosen(data_.x(), rows, columns, profile_.centre.high.data(), vectors);
      for (Index k = 0; k < std::ssize(columns); ++k) {
        kernels_.transform({vectors[k], 0, 1}, padded(rows.size()),
                           {.per_vector = &profile_.centre.low[columns[k]]},
                           {&roots_[rows.begin], 0, 1}, true);
      }
    });
  }

  std::vector<Index> columns_;
  std::vector<double*> vectors_;
  std::vector<double*> free_;
  std::vector<Array> storage_;
};

class SparseSet final : public ResidualSet {
 public:
  using ResidualSet::ResidualSet;

  /// Sorts the columns by their number of entries, so that loop exits are predictable.
  void choose(std::vector<Index>& columns) override {
    const Compressed& all = data_.x().sparse()->by_columns();
    const auto size = [&](Index j) {
      return is_centred_explicitly(j) ? data_.rows() : all.entries(j).size();
    };
    // A counting sort, so that the source is read in its own order.
    struct Place {
      Index position;
      Index cell;
    };
    std::vector<Place> next(kLong + 2);
    for (const Index j : columns) {
      Place& after = next[std::min(size(j), kLong) + 1];
      after = {after.position + 1, after.cell + size(j)};
    }
    for (Index k = 1; k < kLong + 2; ++k) {
      next[k] = {next[k].position + next[k - 1].position, next[k].cell + next[k - 1].cell};
    }
    if (next.back().cell > std::ssize(values_)) {
      rows_.assign(next.back().cell * 3 / 2, 0);
      values_.assign(rows_.size(), 0);
    }
    cells_ = next.back().cell;
    vectors_.resize(columns.size());
    for (const Index j : std::vector(columns)) {
      Place& place = next[std::min(size(j), kLong)];
      columns[place.position] = j;
      vectors_[place.position] = copy(all, j, place.cell);
      place = {place.position + 1, place.cell + size(j)};
    }
  }

  void move(Index position, double change, Array& state) const override {
    const Position* rows = rows_.data();
    const double* values = values_.data();
    double* residuals = state.data();
    const auto [begin, end, mean] = vectors_[position];
    for (Index at = begin; at < end; ++at) residuals[rows[at]] -= change * values[at];
    if (mean != 0) residuals[length_] += change * mean;  // the next column waits for this
  }

  [[nodiscard]] double correlation(Index position, const Array& state) const override {
    const auto term = [&](Index at) { return values_[at] * state[rows_[at]]; };
    auto [at, end, mean] = vectors_[position];
    double sum = 0;
    for (; at + 4 <= end; at += 4) sum += (term(at) + term(at + 1)) + (term(at + 2) + term(at + 3));
    for (; at < end; ++at) sum += term(at);
    return sum + state[length_] * (profile_.weight * mean);
  }

  double sweep(Subproblem& subproblem, Positions active) const override {
    return subproblem.sweep(*this, active);
  }

  void products(Positions positions, Index first, const MutableVectors& out) const override {
    Array image(length_ + 1);
    for (Index i = first; i < std::ssize(positions); ++i) {
      move(positions[i], -1, image);
      double* row = out.high + (i - first) * out.stride;
      for (Index j = 0; j <= i; ++j) row[j] = correlation(positions[j], image);
      move(positions[i], 1, image);  // back to exactly zero
      pool_.poll();
    }
  }

  [[nodiscard]] Costs costs() const override {
    const double entries = static_cast<double>(cells_) / static_cast<double>(vectors_.size() + 1);
    return {8 + entries, 5 + entries, 0.5 * static_cast<double>(data_.x().cells())};
  }

 private:
  using Position = Compressed::Position;
  static constexpr Index kLong = 256;

  struct Column {
    Index begin;
    Index end;
    /// What has yet to be subtracted from every row.
    double mean;
  };

  /// A column whose mean exceeds its spread is mostly non-zero, and implicit centring would cancel.
  [[nodiscard]] bool is_centred_explicitly(Index j) const {
    return profile_.weight * profile_.centre.high[j] * profile_.centre.high[j] >
           profile_.squares[j];
  }

  Column copy(const Compressed& all, Index j, Index begin) {
    Index end = begin;
    const auto keep = [&](Index row, double value) {
      rows_[end] = static_cast<Position>(row);
      values_[end] = value * roots_[row];
      end += roots_[row] > 0 ? 1 : 0;
    };
    const Extended mean = profile_.centre[j];
    Range entries = all.entries(j);
    if (data_.weights() == nullptr && !is_centred_explicitly(j)) {
      std::copy_n(all.indices + entries.begin, entries.size(), rows_.begin() + begin);
      std::copy_n(all.values + entries.begin, entries.size(), values_.begin() + begin);
      return {begin, begin + entries.size(), mean.high};
    }
    if (is_centred_explicitly(j)) {
      for (Index i = 0; i < data_.rows(); ++i) {
        const bool stored = entries.size() > 0 && all.indices[entries.begin] == i;
        keep(i, ((stored ? all.values[entries.begin++] : 0) - mean.high) - mean.low);
      }
    }
    for (Index at = entries.begin; at < entries.end; ++at) keep(all.indices[at], all.values[at]);
    return {begin, end, is_centred_explicitly(j) ? 0 : mean.high};
  }

  std::vector<Column> vectors_;
  Index cells_ = 0;
  Compressed::Positions rows_;
  Array values_;
};

}  // namespace

std::unique_ptr<WorkingSet> residual_set(const Dataset& data, const Profile& profile, Index target,
                                         ThreadPool& pool) {
  if (data.x().sparse() != nullptr) return std::make_unique<SparseSet>(data, profile, target, pool);
  return std::make_unique<DenseSet>(data, profile, target, pool);
}

}  // namespace gramfit::detail

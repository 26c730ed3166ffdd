#include "problem/partial_gram_problem.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/scattered.hpp"
#include "linalg/gram.hpp"
#include "problem/gram_set.hpp"
#include "support/tuning.hpp"

namespace gramfit::detail {
namespace {

/// The state is the correlation of each chosen column, and then its coefficient.
class ChosenColumns final : public GramSet {
 public:
  ChosenColumns(const ColumnProblem& problem, const Dataset& data, Index target, ThreadPool& pool)
      : GramSet(data.rows()),
        problem_(problem),
        data_(data),
        target_(target),
        pool_(pool),
        cross_(problem.cross(target)) {}

  void choose(std::vector<Index>& columns) override {
    if (std::ranges::includes(columns_, columns)) {
      columns = columns_;
      return;
    }
    columns_ = columns;
    const Index size = std::ssize(columns);
    const Symmetric sums = gram_matrix();
    const Profile& profile = problem_.statistics();
    origin_.assign(2 * size, 0);
    products_.assign(2 * size * size, 0);
    cells_.resize(size);
    std::iota(cells_.begin(), cells_.end(), 0);
    rows_.clear();
    for (Index a = 0; a < size; ++a) {
      double* row = &products_[2 * size * a];
      const double weighted_low = profile.weight * profile.centre.low[columns[a]];
      for (Index b = 0; b < size; ++b) {
        row[b] = sums(a, b).high - weighted_low * profile.centre.low[columns[b]];
      }
      row[size + a] = -1;
      rows_.push_back(row);
      origin_[a] = cross_[columns[a]];
    }
  }

  [[nodiscard]] std::vector<Array> correlations(std::span<const Array> states) const override {
    std::vector<Array> each;
    for (const Array& state : states) {
      Array coef(data_.features());
      for (Index a = 0; a < std::ssize(columns_); ++a) {
        coef[columns_[a]] = state[columns_.size() + a];
      }
      each.push_back(columns_.empty() ? cross_ : problem_.correlation(target_, coef));
    }
    return each;
  }

  [[nodiscard]] double residual_squares(const Array& coef, const Array& state) const override {
    double squares = problem_.statistics().squares[data_.features() + target_];
    for (Index a = 0; a < std::ssize(columns_); ++a) {
      squares -= coef[columns_[a]] * (origin_[a] + state[a]);
    }
    return std::max(squares, 0.0);
  }

 private:
  /// About the centre as rounded to double.
  [[nodiscard]] Symmetric gram_matrix() const {
    const Index size = std::ssize(columns_);
    const auto fill = [&](Range rows, Panel& panel) {
      std::vector<double*> vectors(size);
      for (Index a = 0; a < size; ++a) vectors[a] = panel.slice(a, 1).high;
      read_chosen(data_.x(), rows, columns_, problem_.statistics().centre.high.data(), vectors);
      if (data_.weights() == nullptr) return;
      Array roots(padded(rows.size()));
      data_.read_weights(rows, roots.data());
      kernels().sqrt_weights(roots.data(), nullptr, std::ssize(roots));
      kernels().transform(panel.vectors, std::ssize(roots), {}, {roots.data(), 0, 1}, true);
    };
    const auto locate = [&](Range rows, Index bytes, std::vector<const char*>& segments) {
      for (const Index j : columns_) data_.x().locate(rows, {j, j + 1}, bytes, segments);
    };
    return gram({size, size, {0, data_.rows()}, fill, locate}, Precision::standard, pool_).shared;
  }

  const ColumnProblem& problem_;
  const Dataset& data_;
  Index target_;
  ThreadPool& pool_;
  Array cross_;
  std::vector<Index> columns_;
  Array products_;
};

}  // namespace

std::unique_ptr<WorkingSet> PartialGramProblem::working_set(Index target) const {
  return std::make_unique<ChosenColumns>(*this, data_, target, pool_);
}

/// If the whole Gram matrix costs only a few rounds, every candidate joins at once. Otherwise the
/// number that join makes their products cost about as much as the round's KKT check.
CoordinateProblem::Schedule PartialGramProblem::schedule() const {
  const Index p = data_.features();
  return {1, 1,
          p <= tuning::kColumnsJoiningAtOnce
              ? p
              : static_cast<Index>(std::sqrt(32 * static_cast<double>(p))),
          true};
}

}  // namespace gramfit::detail

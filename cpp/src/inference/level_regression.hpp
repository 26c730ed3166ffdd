// A least-squares fit with a category of many levels, as a mean for each group of rows and the
// regression within groups. The two are independent, so no matrix over the levels is needed.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "gramfit/fit.hpp"
#include "inference/regression.hpp"
#include "moments/level_moments.hpp"

namespace gramfit::detail {

/// A group is a level, or the rows that have none. Those come last, and are the baseline.
class LevelRegression : public std::enable_shared_from_this<LevelRegression> {
 public:
  /// Without an intercept, rows of no level have no mean of their own.
  static bool suits(const Moments& moments, bool intercept);
  LevelRegression(Moments moments, bool intercept, ThreadPool& pool);

  /// Whether X holds the category as a block of indicators, as the next two need.
  [[nodiscard]] bool reads(const MatrixView& x) const;
  [[nodiscard]] Forecast forecast(const MatrixView& x, const Execution& execution) const;
  [[nodiscard]] Influence influence(const Data& data, std::span<const std::uint8_t> left_out,
                                    ThreadPool& pool) const;

  [[nodiscard]] Index targets() const { return moments_.targets(); }
  [[nodiscard]] Summary summary(Index target) const;
  /// Without the correlations.
  [[nodiscard]] Collinearity collinearity() const;
  /// The same fit with a row and a column for each level, which is made on first use.
  [[nodiscard]] const std::shared_ptr<const Regression>& expanded(const Execution& execution) const;

 private:
  /// Some rows of [rest y] less their groups' means, by columns.
  struct Demeaned {
    [[nodiscard]] DenseView view(Range cols) const;

    Array cells;
    std::vector<Index> groups;
  };
  [[nodiscard]] Demeaned demean(const MatrixView& x, const DenseView* y, Range rows) const;

  [[nodiscard]] Index rest() const { return levels_.rest.features(); }
  [[nodiscard]] Index columns() const { return within_->centred->features(); }
  [[nodiscard]] Index baseline() const { return levels_.sums.levels(); }
  [[nodiscard]] Extended mean(Index group, Index column) const {
    return means_[group * levels_.rest.mean.size() + column];
  }
  /// The variance of a group's mean, over sigma squared. NaN if it has no rows.
  [[nodiscard]] double variance_of(Index group) const;
  /// The term whose coefficient is a group's, less the baseline's if it is a level.
  [[nodiscard]] Index term_of(Index group) const;
  /// The means of the rest at which that term's coefficient is a prediction.
  [[nodiscard]] ExtendedVector contrast(Index group) const;
  [[nodiscard]] ExtendedVector loadings(Index term) const;
  [[nodiscard]] std::vector<ExtendedVector> undetermined() const;
  void describe_terms(ThreadPool& pool);

  Moments moments_;
  const LevelMoments& levels_;
  bool intercept_;
  Statistics statistics_;
  Fit fit_;
  /// Of [rest y], for each group in turn.
  ExtendedVector means_;
  Index occupied_ = 0;
  std::unique_ptr<const Regression> within_;
  /// As in a `Regression`.
  std::vector<double> spreads_;
  std::vector<Obstacle> obstacles_;
  mutable std::once_flag expanding_;
  mutable std::shared_ptr<const Regression> expanded_;
};

}  // namespace gramfit::detail

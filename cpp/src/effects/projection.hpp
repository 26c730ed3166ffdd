// The columns of [X y], each less its own least-squares fit on the levels.
#pragma once

#include <utility>
#include <vector>

#include "effects/level_system.hpp"
#include "gramfit/plan.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// Holds each column's effects, and never its residuals, which are worked out as they are read.
///
/// It improves them by iterative refinement: a pass over the rows sums the residuals by level,
/// which both measures their error and gives the right side of the next solve.
class Projection {
 public:
  /// The arguments must outlive this.
  Projection(const Design& design, const Dataset& data, ThreadPool& pool);

  /// Goes on until each column's error is about `tolerance` times its length, or stops falling.
  /// Throws `BadValue` for bad cells.
  void refine(double tolerance, Precision precision);

  /// Of a column of [X y]. Lengths are weighted 2-norms.
  struct Column {
    double shift = 0;
    /// About the shift, and about the mean.
    double size = 0;
    double spread = 0;
    /// Of its residuals, and of their distance from the exact ones.
    double length = 0;
    double error = 0;
    /// What rounding may have added to the given cells.
    double rounding = 0;

    /// Whether the levels explain it, to within rounding. Its residuals then read as zeros.
    [[nodiscard]] bool is_absorbed() const { return length <= rounding; }
  };
  [[nodiscard]] const Column& column(Index j) const { return columns_[j]; }

  /// The residuals, under the design's weights. Rows of weight zero hold zeros. It refers to this.
  [[nodiscard]] Dataset residuals() const;
  /// Each level's effect on a combination of the columns of [X y]. One factor takes the shifts.
  [[nodiscard]] std::vector<double> effects(std::span<const double> combination,
                                            Index factor) const;
  /// Random effects of about unit size that sum to zero in every observation, and in no other row
  /// but those that the observations determine. Empty stands for zeros.
  [[nodiscard]] std::vector<double> null_effects() const;

 private:
  /// Some consecutive columns, which share the lanes of a table.
  struct Bundle {
    Range columns;
    Index width;
    /// `low` is for extended precision. Both are empty while the effects are zero.
    Array high = {};
    Array low = {};
    bool described = false;
  };

  [[nodiscard]] Index data_columns() const { return data_.features() + data_.targets(); }
  void refine(Bundle& bundle, double tolerance, Precision precision);
  /// Sums the residuals by level, and returns their sums of squares.
  Lanes sum_residuals(const Bundle& bundle, Array& sums);
  Lanes sum_extended_residuals(const Bundle& bundle, Array& sums) const;
  void describe(const Bundle& bundle, const Lanes& squares, const Array& sums);

  /// The matrix that holds a column of [X y], and its place there.
  [[nodiscard]] std::pair<const Matrix&, Index> source(Index column) const;
  /// Runs a `RowPass` on some of a bundle's columns. `cells` has a vector for each, to work in.
  void pass(const Bundle& bundle, Range rows, Range cols, const MutableVectors& cells,
            std::span<FactorTables> tables, double* squares) const;
  void extended_residuals(Range rows, Index column, Pair<double*> out) const;
  void compute(Range rows, Range cols, const MutableVectors& out) const;

  const Design& design_;
  const Dataset& data_;
  ThreadPool& pool_;
  LevelSystem system_;
  PartialSums partial_;
  /// With three factors or more, one more column follows those of [X y]. It is all zeros, and
  /// starts from random effects, of which refinement leaves the part in the null space.
  std::vector<Column> columns_;
  std::vector<double> shifts_;
  std::vector<double> sampled_spreads_;
  std::vector<double> epsilon_;
  /// The columns that need no packing.
  std::vector<const double*> in_place_;
  std::vector<Bundle> bundles_;
  Precision precision_ = Precision::standard;
};

}  // namespace gramfit::detail

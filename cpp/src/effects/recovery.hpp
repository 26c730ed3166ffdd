// From the effects on each column to those of a fitted model, and to the rows that it determines.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "effects/projection.hpp"
#include "gramfit/fit.hpp"

namespace gramfit::detail {

/// Values run over the design's levels, in its order. Combinations run over the columns of [X y].
class Recovery {
 public:
  /// Throws `BadValue` for a bad cell in a singleton's row, which no other pass reads.
  Recovery(const Design& design, const Dataset& data, const Projection& projection,
           ThreadPool& pool);

  /// The effects on a combination, as `AbsorbedFactor` describes them.
  [[nodiscard]] std::vector<double> effects(std::span<const double> combination) const;

  /// Whether the observations determine the effects, but for a constant in each factor.
  [[nodiscard]] bool is_connected() const { return null_.empty(); }
  /// If not, random effects that sum to zero in every observation.
  [[nodiscard]] std::span<const double> null_effects() const { return null_; }

  /// Given the combinations of the first so many columns that the levels explain.
  [[nodiscard]] std::optional<Domain> domain(std::span<const Array> explained,
                                             Index regressors) const;

  /// A factor within whose levels a column of X never varies, or -1.
  [[nodiscard]] Index constant_within(Index column) const;

 private:
  /// Gives each singleton's own level the effect that fits its row.
  void fit_singletons(std::span<const double> combination, std::vector<double>& effects) const;
  void centre(Index factor, std::vector<double>& effects) const;
  /// How far from its level's value rounding could take one cell of a column.
  [[nodiscard]] double slack(Index column) const;

  const Design& design_;
  const Dataset& data_;
  const Projection& projection_;
  /// The singletons' rows in order, and a copy of them.
  std::vector<Index> lone_rows_;
  std::optional<Dataset> lone_;
  /// Levels with only singletons, each of which has another level to fit it.
  std::vector<Index> free_levels_;
  std::vector<double> null_;
};

}  // namespace gramfit::detail

// A fit for each group of rows, or for each window. Each equals a separate `fit` of its rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/fit.hpp"
#include "gramfit/moments.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

namespace detail {

void* allocate_aligned(std::size_t bytes);
void release_aligned(void* memory, std::size_t bytes) noexcept;

/// Leaves new cells unwritten, since zeroing them would take as long as a small fit does.
template <class T>
struct UnfilledAllocator {
  using value_type = T;

  UnfilledAllocator() = default;
  template <class U>
  UnfilledAllocator(const UnfilledAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) { release_aligned(memory, count * sizeof(T)); }
  void construct(T* /*cell*/) {}
  bool operator==(const UnfilledAllocator& /*other*/) const = default;
};

}  // namespace detail

template <class T>
using Results = std::vector<T, detail::UnfilledAllocator<T>>;

/// Many fits of one target. What a fit's rows do not determine is NaN: all of it if they are too
/// few, and otherwise the coefficients of constant or collinear columns, with the intercept if it
/// depends on them.
struct Fits {
  [[nodiscard]] Index size() const { return std::ssize(intercept); }

  /// Column-major: column j of fit i is at `j * size() + i`.
  Results<double> coef;
  Results<double> intercept;
  Results<double> r2;
  /// The number of rows of positive weight.
  Results<Index> rows;
  /// Classical, if they were asked for. As `coef`, with the intercept's first if there is one.
  Results<double> standard_error;
  /// How many fits hold NaN, leaving out windows of fewer than `min_rows`.
  Index undetermined = 0;
  /// How many stopped at `max_iter`.
  Index unconverged = 0;
};

struct GroupFits : Fits {
  /// The groups that need more than `coef` and `intercept` to predict, in order, and for each an
  /// equal share of `equations`. The layout of a share is private.
  std::vector<Index> special;
  std::vector<double> equations;
};

/// Fits each of `count` groups. `groups` holds a number below `count` for each row, as
/// `number_groups` gives, or -1 to leave the row out. Standard errors are for least squares only.
GroupFits fit_groups(const Data& data, std::span<const std::int32_t> groups, Index count,
                     const Options& options = {}, bool standard_errors = false,
                     const Execution& execution = {});

/// The same from each group's moments, such as the sums of `MomentsReader::read_groups`.
GroupFits fit_groups(std::span<const Moments> groups, const Options& options = {},
                     bool standard_errors = false, const Execution& execution = {});

/// The parts of `GroupFits` that predictions need.
struct GroupPredictor {
  GroupPredictor() = default;
  GroupPredictor(const GroupFits& fits)
      : coef(fits.coef),
        intercept(fits.intercept),
        special(fits.special),
        equations(fits.equations) {}

  std::span<const double> coef;
  std::span<const double> intercept;
  std::span<const Index> special;
  std::span<const double> equations;
};

/// Predicts each row by its group's fit. It gives NaN where that fit does not determine the
/// prediction, and for the group -1.
Results<double> predict_groups(const MatrixView& x, std::span<const std::int32_t> groups,
                               const GroupPredictor& model, const Execution& execution = {});

/// The rows of each row's fit, which end with that row.
struct Windows {
  /// A number of rows. With `time`, it holds the rows later than the last one's time less this.
  /// Without a length, windows expand.
  std::optional<double> length = std::nullopt;
  /// Multiplies a row's weight by 2^(-age / half_life), in rows or in time.
  std::optional<double> half_life = std::nullopt;
  /// The fewest rows of positive weight that make a fit. By default, a window's length in rows, or
  /// else one more than the coefficients.
  std::optional<Index> min_rows = std::nullopt;
  /// For each row. It must not decrease within a unit.
  std::variant<std::monostate, std::span<const std::int64_t>, std::span<const double>> time = {};
  /// Empty, or each row's unit, from zero to below the row count. A window holds only rows of one
  /// unit, and a row of the unit -1 has no fit.
  std::span<const std::int32_t> units = {};
};

struct RollingFits : Fits {
  /// Each row's prediction by the fit of the row before it in its unit.
  Results<double> forecast;
};

/// Least squares or ridge for each row's window, in a time that does not depend on its length.
RollingFits fit_rolling(const Data& data, const Windows& windows, const Options& options = {},
                        bool standard_errors = false, const Execution& execution = {});

}  // namespace gramfit

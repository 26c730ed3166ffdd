// What groups and windows share on their way to the batch kernels: the model, rows and results.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "data/dataset.hpp"
#include "gramfit/many_fits.hpp"
#include "kernels/batch.hpp"
#include "moments/moments_data.hpp"
#include "support/vector_buffer.hpp"

namespace gramfit::detail {

inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// What is asked of every fit.
class Request {
 public:
  /// Checks the options. A fit needs `min_rows`, and no fewer than can determine it.
  Request(const Options& options, bool standard_errors, Index features, Index targets,
          Index min_rows = 1);

  /// Makes room for `count` fits, or throws `TooLarge`. `spare` more columns must also fit.
  void allocate(Fits& fits, Index count, Index spare = 0) const;
  /// Where the fits from `first` on go, with their verdicts.
  [[nodiscard]] BatchResults place(Fits& fits, Index first, Verdict* verdicts) const;
  /// Makes a fit NaN, apart from its rows.
  void blank(const BatchResults& results, Index at) const;

  /// Empty if the batch kernels cannot fit this model to this data.
  [[nodiscard]] std::optional<BatchModel> batch_model(const Dataset& data) const;

  [[nodiscard]] Index terms() const { return features + (options.fit_intercept ? 1 : 0); }

  Options options;
  bool standard_errors;
  Index features;
  Index min_rows;

 private:
  std::vector<double> ridge_;
};

/// Some rows of [1 X y] in double, as a padded number of vectors, and their weights.
class RowBuffer {
 public:
  RowBuffer(Index features, Index capacity);

  /// Throws `BadValue` for a bad cell or weight.
  void read(const Dataset& data, Range rows, ThreadPool& pool);

  VectorBuffer cells;
  Array weights;
};

/// Writes moments as the kernels' sums about a shift.
void write_sums(const MomentsData& moments, std::span<const double> shift, std::span<double> sums);

/// Throws `InvalidInput` unless each of `rows` rows has a number from -1 to below `count`.
void require_groups(std::span<const std::int32_t> groups, Index rows, Index count);

}  // namespace gramfit::detail

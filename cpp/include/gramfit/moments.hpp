// The moments of [X y]: all that a squared-error linear model needs to know about its data.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gramfit/execution.hpp"
#include "gramfit/views.hpp"

namespace gramfit {

namespace detail {
class LevelMoments;
struct MomentsData;
class ThreadPool;
}  // namespace detail

/// Moments as plain numbers, for storage. Each value is the unrounded sum `high[i] + low[i]`.
///
/// The values are, in order: the total weight; the mean of each feature, then of each target; the
/// lower triangle of the features' centred cross-products, row by row; each target's centred
/// cross-products with the features; and each target's centred sum of squares.
struct MomentsRecord {
  Index features = 0;
  Index targets = 0;
  Index rows = 0;
  /// The sum of the logarithms of the positive weights, which a likelihood needs.
  double log_weight = 0;
  /// For each feature, the machine epsilon of the type that it was read from: 0 for 64-bit
  /// integers, which are exact.
  std::vector<double> epsilon;
  std::vector<double> high;
  std::vector<double> low;
  /// As `epsilon`, for each target. If it is empty, they are taken for doubles.
  std::vector<double> target_epsilon = {};
  /// A compact record leaves out the indicators of `levels` levels, from feature `first_level` on.
  /// Its values end with the sums of [X y 1], about the rounded means, for each level and for none.
  Index first_level = 0;
  Index levels = 0;
};

/// Total weight, row count, means and centred cross-products, held to about 32 digits.
/// Immutable, cheap to copy, and safe to share between threads.
class Moments {
 public:
  /// Reads the data once, and again if double precision would cost a fit digits.
  /// Data whose weights are all zero gives moments of no rows.
  static Moments from_data(const Data& data, const Execution& execution = {});

  /// Throws `InvalidInput` if the record is inconsistent.
  explicit Moments(const MomentsRecord& record);
  explicit Moments(std::shared_ptr<const detail::MomentsData> sums, bool fit_intercept = true)
      : sums_(std::move(sums)), fit_intercept_(fit_intercept) {}
  explicit Moments(std::shared_ptr<const detail::LevelMoments> sums, bool fit_intercept = true)
      : by_level_(std::move(sums)), fit_intercept_(fit_intercept) {}

  [[nodiscard]] Index features() const;
  [[nodiscard]] Index targets() const;
  /// The number of rows of positive weight.
  [[nodiscard]] Index rows() const;
  [[nodiscard]] double weight() const;
  /// The mean of each feature, then of each target.
  [[nodiscard]] std::vector<double> means() const;
  /// False only for `Fit::moments` of a fit with no intercept, which `Inference` then follows.
  [[nodiscard]] bool fit_intercept() const { return fit_intercept_; }

  /// The moments of the given features, in that order. An index of -1 is a column of zeros.
  [[nodiscard]] Moments select(std::span<const Index> features) const;

  /// A fit that eliminates a large category keeps only sums for its levels, and forms the whole
  /// matrix on first use. A `compact` record does without that.
  [[nodiscard]] MomentsRecord record(bool compact = false) const;
  [[nodiscard]] const std::shared_ptr<const detail::MomentsData>& sums() const;
  [[nodiscard]] const detail::LevelMoments* by_level() const { return by_level_.get(); }

  /// The moments of both sets of rows. Throws `InvalidInput` if the columns differ in number.
  friend Moments operator+(const Moments& first, const Moments& second);
  Moments& operator+=(const Moments& other) { return *this = *this + other; }

 private:
  /// Of the columns that are not summed by level.
  [[nodiscard]] const detail::MomentsData& rest() const;

  /// One of these is null.
  std::shared_ptr<const detail::MomentsData> sums_;
  std::shared_ptr<const detail::LevelMoments> by_level_;
  bool fit_intercept_ = true;
};

/// As `Moments::from_data`, but keeps its threads from one chunk to the next: starting them costs
/// as much as reading a megabyte. It belongs to the thread that made it, and does not survive
/// `fork`.
class MomentsReader {
 public:
  explicit MomentsReader(const Execution& execution = {});
  MomentsReader(const MomentsReader&) = delete;
  MomentsReader& operator=(const MomentsReader&) = delete;
  ~MomentsReader();

  Moments read(const Data& data);
  /// The moments of each of `count` groups, given a number from 0 to `count - 1` for each row.
  std::vector<Moments> read_groups(const Data& data, std::span<const std::int32_t> groups,
                                   Index count);

 private:
  Execution execution_;
  std::unique_ptr<detail::ThreadPool> pool_;
};

}  // namespace gramfit

// Which rows' errors may be related: an `ErrorModel`, with its ids numbered and its rows in order.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.hpp"
#include "data/grouping.hpp"
#include "gramfit/covariance.hpp"

namespace gramfit::detail {

/// A row with the code -1 is in no cluster.
struct Clusters {
  Codes codes;
  Index count = 0;
};

/// The rows that share a cluster in each of several ways. Most are often alone there, so only sets
/// of two or more are numbered.
struct Overlap {
  Clusters shared;
  bool has_lone_rows;
  /// Its sign in the inclusion-exclusion formula.
  bool subtracted;
};

struct Dependence {
  /// Rows that are marked in `left_out`, which may be empty, are not observations. Throws
  /// `InvalidInput` for arguments that do not suit the covariance, and for missing ids.
  Dependence(const ErrorModel& errors, Index rows, std::span<const std::uint8_t> left_out,
             ThreadPool& pool);
  /// Leaves out the rows of weight zero.
  Dependence(const ErrorModel& errors, const Dataset& data, ThreadPool& pool);

  [[nodiscard]] bool is_serial() const { return periods > 0; }
  /// The least number of clusters, or the number of periods; zero if there are neither.
  [[nodiscard]] Index units() const;
  /// The small-sample factor of the covariance. `df_resid` is net of all parameters, absorbed ones
  /// too, of which `nested` belong to factors that are nested in the clusters.
  [[nodiscard]] double correction(Index df_resid, Index nested) const;

  Covariance covariance;
  Index observations;
  /// Each way in which scores are added up. For `dk` that is by period; for `hac` by unit and
  /// period, and only if the rows are not already one to each, in order.
  std::vector<Clusters> clusters;
  std::vector<Overlap> overlaps;

  Index periods = 0;
  Index lags = 0;
  /// For each cluster, or else for each row: its place on one axis of time, on which units lie more
  /// than `lags` apart. These never fall.
  std::vector<Index> positions;
};

}  // namespace gramfit::detail

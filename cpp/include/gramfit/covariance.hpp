// What is assumed of a regression's errors, from which the covariance of its coefficients follows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gramfit/views.hpp"

namespace gramfit {

enum class Covariance : std::uint8_t {
  /// Independent, with variances in inverse proportion to the weights.
  classical,
  /// Independent, with any variances: White's estimator and its three corrections.
  hc0,
  hc1,
  hc2,
  hc3,
  /// Independent unless two rows share a group.
  cluster,
  /// Newey and West's: independent unless two rows of one unit are within `lags` periods.
  hac,
  /// Driscoll and Kraay's: independent unless any two rows are within `lags` periods.
  dk,
};

/// Ids and times are columns of any numbers. A row of weight zero needs none.
struct ErrorModel {
  Covariance covariance = Covariance::classical;
  /// For `cluster`, one to three ways of grouping the rows. For `hac` and `dk`, a panel's units.
  std::vector<DenseView> groups = {};
  /// For `hac` and `dk`. Each distinct value is a period, and only their order counts. By default,
  /// the order of each unit's rows.
  std::optional<DenseView> time = std::nullopt;
  /// For `hac` and `dk`. With T periods, the default is 4 (T / 100)^(2/9) for `hac` on one series,
  /// and otherwise T^(1/4), rounded down.
  std::optional<Index> lags = std::nullopt;
};

}  // namespace gramfit

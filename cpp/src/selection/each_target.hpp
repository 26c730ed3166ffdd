// Fitting each target with its own penalty, from moments that they share.
#pragma once

#include <memory>
#include <span>

#include "data/dataset.hpp"
#include "gramfit/fit.hpp"
#include "moments/moments_data.hpp"

namespace gramfit::detail {

class Dual;

struct Strength {
  double alpha;
  double l1_ratio;

  auto operator<=>(const Strength&) const = default;
};

/// The rows, their moments, or both. Moments in standard precision need the rows to fall back on.
struct AllRows {
  const Dataset* data;
  std::shared_ptr<const MomentsData> sums;
  Precision precision;
  /// If set, it holds the products of the rows, and serves every penalty that will be asked for.
  Dual* dual = nullptr;
};

/// Takes a strength for each target. Targets of equal strength share a solve.
Fit fit_each_target(const AllRows& rows, Options options, std::span<const Strength> strengths,
                    ThreadPool& pool);

}  // namespace gramfit::detail

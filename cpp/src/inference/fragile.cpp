// A direction's partial leverages are the shares of its variance that each row or cluster would
// give under independent errors. One over the sum of their squares is their effective number.
#include <algorithm>
#include <array>
#include <cmath>

#include "inference/clusters.hpp"
#include "inference/group_totals.hpp"
#include "inference/middle.hpp"

namespace gramfit::detail {
namespace {

/// For each direction, the sum of its shares and of their squares.
struct Shares {
  Array totals;
  Array squares;
};

Shares shares_of(const RegressionRows& rows, const Clusters* clusters,
                 const VectorBuffer& directions, ThreadPool& pool) {
  const Index count = directions.count();
  GroupedPass pass{rows.count, -1, count, [&](Range block, const MutableVectors& out) {
                     const Index length = padded(block.size());
                     VectorBuffer z(rows.dimension, length);
                     std::array<double, kBlockRows> weights;
                     rows.write(block, z.out(), weights.data(), nullptr);
                     combine(z.vectors(), length, directions, out);
                     for (Index j = 0; j < count; ++j) {
                       double* shares = out.high + j * out.stride;
                       for (Index i = 0; i < length; ++i) shares[i] *= weights[i] * shares[i];
                     }
                   }};
  Shares result{Array(count), Array(count)};
  if (clusters == nullptr) {
    std::vector parts(kMostParts, result.squares);
    pass.inspect = [&](Index part, Range batch, const VectorBuffer& shares) {
      for (Index j = 0; j < count; ++j) {
        parts[part][j] += kernels().dot(shares[j], shares[j], batch.size());
      }
    };
    add_by_group(pass, {}, pool);
    for (const Array& part : parts) add_scaled(result.squares, 1, part);
    return result;
  }
  const RowTable table = std::move(add_by_group(pass, std::array{clusters}, pool).front());
  for (Index g = 0; g < table.rows(); ++g) {
    for (Index j = 0; j < count; ++j) {
      result.totals[j] += table[g][j];
      result.squares[j] += table[g][j] * table[g][j];
    }
  }
  return result;
}

/// Whether a sample has its due part of each direction's variance, and shows it spread over half
/// as many clusters again as are needed.
bool is_clearly_spread(const RowSample& sample, const VectorBuffer& directions, ThreadPool& pool) {
  const Shares shares = shares_of(sample.rows, &sample.clusters, directions, pool);
  for (Index j = 0; j < directions.count(); ++j) {
    const double total = shares.totals[j];
    if (total * RowSample::kFraction < 0.95) return false;
    if (1.5 * kEnoughUnits * shares.squares[j] > total * total) return false;
  }
  return true;
}

}  // namespace

RowSample::RowSample(const RegressionRows& all, const Clusters& every) : clusters{{}, every.count} {
  constexpr Index kRun = kBlockRows / kFraction;
  std::vector<Index> chosen;
  for (Index b = 0; b < all.count / kBlockRows; ++b) {
    // The golden ratio keeps the runs from falling into step with any period of the rows.
    const double phase = std::fmod(static_cast<double>(b) * 0.6180339887498949, 1.0);
    const Index first = b * kBlockRows + kRun * static_cast<Index>(phase * kFraction);
    for (Index i = first; i < first + kRun; ++i) {
      chosen.push_back(i);
      clusters.codes.push_back(every.codes[i]);
    }
  }
  rows = all.take(chosen);
}

std::vector<bool> fragile_directions(const RegressionRows& rows, const Clusters* clusters,
                                     const VectorBuffer& directions, bool has_heavy_row,
                                     ThreadPool& pool) {
  const bool too_few = clusters != nullptr && static_cast<double>(clusters->count) < kEnoughUnits;
  std::vector<bool> fragile(directions.count(), too_few);
  if (too_few || fragile.empty()) return fragile;
  if (clusters != nullptr && !has_heavy_row && RowSample::is_worthwhile(rows) &&
      is_clearly_spread(RowSample(rows, *clusters), directions, pool)) {
    return fragile;
  }
  const Array squares = shares_of(rows, clusters, directions, pool).squares;
  // The margin keeps rounding from deciding a balanced design.
  for (Index j = 0; j < directions.count(); ++j) fragile[j] = squares[j] * kEnoughUnits > 1 + 1e-6;
  return fragile;
}

}  // namespace gramfit::detail

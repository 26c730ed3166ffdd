#include "problem/chunk_problem.hpp"

#include <algorithm>
#include <cmath>

#include "penalty/penalty.hpp"
#include "problem/column_problem.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

bool has_weight(const Dataset& chunk) {
  Array weights(padded(chunk.rows()));
  chunk.read_weights({0, chunk.rows()}, weights.data());
  return std::ranges::any_of(weights, [](double weight) { return weight != 0; });
}

void require_same_columns(const Dataset& chunk, const Statistics& first) {
  require(chunk.features() == first.features() && chunk.targets() == first.targets(),
          "a chunk has ", chunk.features(), " features and ", chunk.targets(),
          " targets, but the first had ", first.features(), " and ", first.targets(),
          Remedy{"Give every chunk the same columns"});
}

/// Merges means and centred sums of squares, as `MomentsData::merge` does.
void merge(Statistics& total, const Statistics& part) {
  const double fraction = part.weight / (total.weight + part.weight);
  for (Index j = 0; j < total.centre.size(); ++j) {
    const Extended delta = part.centre[j] - total.centre[j];
    total.squares[j] += part.squares[j] + total.weight * fraction * delta.high * delta.high;
    total.centre.set(j, total.centre[j] + delta * fraction);
    total.epsilon[j] = std::max(total.epsilon[j], part.epsilon[j]);
  }
  total.rows += part.rows;
  total.weight += part.weight;
}

}  // namespace

ChunkProblem::ChunkProblem(const ChunkSource& source, bool fit_intercept, ThreadPool& pool)
    : source_(source), pool_(pool) {
  Statistics total;
  source([&](const Data& data) {
    const Dataset chunk(data);
    if (all_rows_ == 0) total = Statistics(chunk.features(), chunk.targets());
    require_same_columns(chunk, total);
    all_rows_ += chunk.rows();
    if (has_weight(chunk)) merge(total, Profile(chunk, true, pool));
  });
  require(all_rows_ > 0, "the source gave no rows", Remedy{"A fit needs at least one"});
  require_observations(total.rows);
  statistics_ = Statistics(total.features(), total.targets());
  statistics_.epsilon = total.epsilon;
  statistics_.rows = total.rows;
  statistics_.weight = total.weight;
  for (Index j = 0; j < total.centre.size(); ++j) {
    statistics_.record(j, total.centre[j], total.squares[j], fit_intercept);
  }
}

void ChunkProblem::pass(const std::function<void(const Dataset&)>& visit) const {
  Index rows = 0;
  source_([&](const Data& data) {
    const Dataset chunk(data);
    require_same_columns(chunk, statistics_);
    rows += chunk.rows();
    visit(chunk);
    pool_.poll();
  });
  require(rows == all_rows_, "the source gave ", all_rows_, " rows at first, but ", rows,
          " on a later pass", Remedy{"It must give the same rows every time"});
}

Array ChunkProblem::correlation(Index target, const Array& coef) const {
  Array sum(coef.size());
  pass([&](const Dataset& chunk) {
    const ResidualSums own = residual_sums(chunk, statistics_, target, coef, true, pool_);
    if (!std::isfinite(own.squares)) chunk.refuse_bad_cells(pool_);
    add_scaled(sum, 1, own.correlation);
  });
  return sum;
}

double ChunkProblem::residual_squares(Index target, const Array& coef) const {
  double sum = 0;
  pass([&](const Dataset& chunk) {
    sum += residual_sums(chunk, statistics_, target, coef, false, pool_).squares;
  });
  return sum;
}

}  // namespace gramfit::detail

// Leave-one-out from the moments.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "linalg/interpolation.hpp"
#include "selection/leave_one_out_routes.hpp"
#include "selection/ridge_pencil.hpp"

namespace gramfit::detail {
namespace {

using enum Combination::Use;

/// So many vectors of a block stay in the second-level cache, with others.
constexpr Index kVectorsAtOnce = 384;

/// Fitted values and leverages are linear in the shrinkage of the principal components. Where the
/// shrinkage at every alpha is, to rounding, a combination of that at a few, so are they.
class Nodes {
 public:
  Nodes(const LeaveOneOut& job, const RidgePencil& pencil, std::span<const double> alphas)
      : alphas_(std::ssize(alphas)) {
    const Index p = pencil.size();
    const Index most = 3 * alphas_ * p / (4 * (alphas_ + p));
    if (most >= 6 && job.data.rows() * (job.data.targets() + 3) > 10'000 + 2000 * p / alphas_) {
      mix_ = interpolate(pencil.shrinkage(alphas), p, 1e-15, std::min<Index>(most, 64));
    }
    for (Index m = 0; m < (mix_ ? std::ssize(mix_->nodes) : alphas_); ++m)
      factors_.push_back(pencil.at(alphas[mix_ ? mix_->nodes[m] : m]));
  }

  [[nodiscard]] Index count() const { return std::ssize(factors_); }
  const Bidiagonal& operator[](Index node) const { return factors_[node]; }
  /// Room for `spread`.
  [[nodiscard]] VectorBuffer room() const { return {mix_ ? alphas_ : 0, kBlockRows}; }
  /// The multiplications for one value at every alpha.
  [[nodiscard]] Index work() const {
    return count() * (std::ssize(factors_.front().below) + (mix_ ? alphas_ : 0));
  }

  /// A block's values at every alpha, from those at the nodes.
  Vectors spread(const Vectors& at_nodes, VectorBuffer& room) const {
    if (!mix_) return at_nodes;
    pencil_kernels().combine({mix_->factors[0], mix_->factors.stride(), 1, at_nodes, room.out()});
    return room.vectors();
  }

 private:
  Index alphas_;
  std::optional<Interpolation> mix_;
  std::vector<Bidiagonal> factors_;
};

struct TallSearch {
  const LeaveOneOut& job;
  const ModelMoments& sums;
  const RidgePencil& pencil;
  const Nodes& nodes;
  std::span<const double> alphas;
};

/// Reads a tally's blocks.
class BlockReader {
 public:
  BlockReader(const TallSearch& search, Tally& tally)
      : search_(search),
        tally_(tally),
        x_(search.sums->features(), kBlockRows),
        coordinates_(search.pencil.size(), kBlockRows),
        y_(std::min(search.sums->targets(), kVectorsAtOnce), kBlockRows),
        norms_(search.nodes.room().count() > 0 ? search.nodes.count() : 0, kBlockRows) {}

  /// Moves to the next block, and sets its coordinates and gains.
  bool next() {
    if (!tally_.next_block()) return false;
    for (Index i = 0; i < kBlockRows; ++i) mask_[i] = tally_.weights()[i] > 0 ? 1 : 0;
    const LeaveOneOut& job = search_.job;
    const VectorBuffer& basis = search_.pencil.basis();
    const MutableVectors x = read(job.data.x(), 0, {0, x_.count()}, x_);
    pencil_kernels().combine(
        {basis[0], basis.stride(), 1, {x.high, x.stride, x.count}, coordinates_.out()});
    VectorBuffer& gains = tally_.gains();
    VectorBuffer& norms = norms_.count() > 0 ? norms_ : gains;
    for (Index m = 0; m < norms.count(); ++m) search_.nodes[m].norms(coordinates(), norms[m]);
    search_.nodes.spread(norms.vectors(), gains);
    const double of_mean = job.options.fit_intercept ? 1 / search_.sums->weight.high : 0;
    if (pencil_kernels().invert_remainders(gains.out(), tally_.weights(), of_mean, 1 / job.unit,
                                           kLeastRemainder))
      tally_.note_refits();
    return true;
  }

  [[nodiscard]] Vectors coordinates() const { return coordinates_.vectors(); }
  /// Up to `kVectorsAtOnce` of them, centred.
  MutableVectors targets(Range some) { return read(search_.job.data.y(), x_.count(), some, y_); }

 private:
  /// `first` is the matrix's place in [X y]. Rows of no weight become zero.
  MutableVectors read(const Matrix& matrix, Index first, Range cols, VectorBuffer& into) const {
    const ExtendedVector& mean = search_.sums->mean;
    const MutableVectors out{into[0], into.stride(), cols.size()};
    matrix.read_columns(tally_.rows(), cols, &mean.high[first], out.high, out.stride);
    kernels().transform(out, kBlockRows, {.per_vector = &mean.low[first + cols.begin]},
                        {mask_.data(), 0, 1}, true);
    return out;
  }

  const TallSearch& search_;
  Tally& tally_;
  Array mask_ = Array(kBlockRows);
  VectorBuffer x_;
  VectorBuffer coordinates_;
  VectorBuffer y_;
  VectorBuffer norms_;
};

/// For each target, its coefficients on the coordinates under each of the factors.
VectorBuffer coefficients(const TallSearch& search, std::span<const Bidiagonal> factors) {
  const VectorBuffer& cross = search.pencil.cross();
  const Index p = search.pencil.size();
  const Index count = std::ssize(factors);
  VectorBuffer coefs(cross.count() * count, p);
  search.job.pool.split(coefs.count(), 1 + 100'000 / p, [&](Range some) {
    for (Index v = some.begin; v < some.end; ++v) {
      std::copy_n(cross[v / count], p, coefs[v]);
      factors[v % count].solve(coefs[v]);
    }
  });
  return coefs;
}

std::vector<ErrorSums> by_each_target(const TallSearch& search) {
  const Nodes& nodes = search.nodes;
  const Index p = search.pencil.size();
  const Index targets = search.sums->targets();
  const Index count = nodes.count();
  const VectorBuffer coefs = coefficients(search, {&nodes[0], static_cast<std::size_t>(count)});
  const Index group = std::min(targets, 6 * ceil_div(16, count));
  const Index work = p * p + (targets + 3) * (nodes.work() + 8 * std::ssize(search.alphas));
  return tally_rows(search.job, std::ssize(search.alphas), work, [&](Tally& tally) {
    BlockReader block(search, tally);
    VectorBuffer fitted(group * count, kBlockRows);
    VectorBuffer room = nodes.room();
    while (block.next()) {
      for (Index g = 0; g * group < targets; ++g) {
        const Range some = piece(g, group, targets);
        const MutableVectors y = block.targets(some);
        pencil_kernels().combine({coefs[some.begin * count],
                                  coefs.stride(),
                                  1,
                                  block.coordinates(),
                                  {fitted[0], fitted.stride(), some.size() * count}});
        for (Index t = 0; t < some.size(); ++t) {
          tally.add(some.begin + t, y.high + t * y.stride,
                    nodes.spread({fitted[t * count], fitted.stride(), count}, room));
        }
        search.job.pool.poll();
      }
    }
  });
}

/// C'C, where C holds the targets' cross-products with the coordinates.
VectorBuffer pooled_cross(const TallSearch& search) {
  const VectorBuffer& cross = search.pencil.cross();
  const Index p = search.pencil.size();
  VectorBuffer pooled(p, p);
  search.job.pool.split(p, kBlockRows, [&](Range cols) {
    pencil_kernels().combine({cross[0],
                              1,
                              cross.stride(),
                              {cross[0] + cols.begin, cross.stride(), cross.count()},
                              {pooled[0] + cols.begin, pooled.stride(), p},
                              assign,
                              padded(cols.size())});
  });
  return pooled;
}

/// The alpha that generalised cross-validation would choose, which takes no pass over the rows.
Index likely_choice(const TallSearch& search, std::span<const Bidiagonal> factors,
                    const VectorBuffer& pooled) {
  const Index p = search.pencil.size();
  const Tridiagonal& form = search.pencil.form();
  const Array& yy = search.sums->yy.high;
  const double tss = std::accumulate(yy.begin(), yy.end(), 0.0);
  const VectorBuffer kept = search.pencil.shrinkage(search.alphas);
  Array scores(factors.size());
  search.job.pool.split(std::ssize(scores), 1 + 200'000 / (p * p), [&](Range some) {
    VectorBuffer solved(p, p);
    for (Index k = some.begin; k < some.end; ++k) {
      // With S the system's inverse, the residual squares are tss - tr((2 S - (I - T) S S) C'C).
      double rss = tss;
      factors[k].solve(pooled.vectors(), p, solved.out());
      for (Index j = 0; j < p; ++j) rss -= 2 * solved[j][j];
      factors[k].solve(solved.vectors(), p, solved.out());
      for (Index j = 0; j < p; ++j) {
        rss += (1 - form.diagonal()[j]) * solved[j][j];
        if (j > 0) rss -= form.subdiagonal()[j] * (solved[j][j - 1] + solved[j - 1][j]);
      }
      const double used = std::accumulate(kept[k], kept[k] + p, 1.0);
      scores[k] = std::abs(rss) / std::pow(static_cast<double>(search.sums->rows) - used, 2);
    }
  });
  return std::ranges::min_element(scores) - scores.begin();
}

/// A row's residuals at any alpha are r + C d, with r those at one alpha, and d the change in its
/// solved coordinates. Their squares total r'r + (2 C'r + C'C d)'d, at a cost that does not grow
/// with the targets. Nothing cancels, since r is at about the best alpha.
std::vector<ErrorSums> by_pooled_targets(const TallSearch& search) {
  const PencilKernels& kernel = pencil_kernels();
  const VectorBuffer& cross = search.pencil.cross();
  const Index p = search.pencil.size();
  const Index targets = cross.count();
  const Index count = std::ssize(search.alphas);
  std::vector<Bidiagonal> factors;
  for (const double alpha : search.alphas) factors.push_back(search.pencil.at(alpha));
  VectorBuffer half = pooled_cross(search);
  const Index base = likely_choice(search, factors, half);
  for (Index j = 0; j < p; ++j) {
    half[j][j] /= 2;
    std::fill(half[j] + j + 1, half[j] + p, 0.0);
  }
  const VectorBuffer coefs = coefficients(search, {&factors[base], 1});
  return tally_rows(search.job, count, p * (2 * targets + count * p), [&](Tally& tally) {
    BlockReader block(search, tally);
    VectorBuffer slope(p, kBlockRows);
    VectorBuffer at_base = slope;
    VectorBuffer change = slope;
    VectorBuffer mean_slope = slope;
    VectorBuffer lengths(count, kBlockRows);
    while (block.next()) {
      Array squares(kBlockRows);
      for (Index g = 0; g * kVectorsAtOnce < targets; ++g) {
        const Range some = piece(g, kVectorsAtOnce, targets);
        const MutableVectors y = block.targets(some);
        kernel.combine({coefs[some.begin], coefs.stride(), 1, block.coordinates(), y, subtract});
        const Vectors residuals{y.high, y.stride, y.count};
        tally.add_own(some.begin, base, residuals);
        kernel.add_products(residuals, residuals, squares.data());
        kernel.combine(
            {cross[some.begin], 1, cross.stride(), residuals, slope.out(), g == 0 ? assign : add});
        search.job.pool.poll();
      }
      factors[base].solve(block.coordinates(), kBlockRows, at_base.out());
      lengths.clear();
      for (Index k = 0; k < count; ++k) {
        if (k != base) {
          // These are -d, and C'r + C'C d / 2.
          factors[k].solve(block.coordinates(), kBlockRows, change.out());
          kernels().add_scaled(change[0], -1, at_base[0], p * change.stride());
          mean_slope = slope;
          kernel.combine({half[0], half.stride(), 1, change.vectors(), mean_slope.out(), subtract,
                          kBlockRows, true});
          kernel.add_products(change.vectors(), mean_slope.vectors(), lengths[k]);
          search.job.pool.poll();
        }
        for (Index i = 0; i < kBlockRows; ++i)
          lengths[k][i] = std::sqrt(std::max(squares[i] - 2 * lengths[k][i], 0.0));
      }
      tally.add_pooled(lengths.vectors());
    }
  });
}

}  // namespace

RowErrors errors_of_tall(const LeaveOneOut& job, std::span<const double> alphas) {
  const ModelMoments sums(*job.sums, job.options.fit_intercept);
  // The rows are multiplied in double, which could not follow a larger inverse.
  constexpr double kJitter = 1e-24;
  const auto pencil =
      RidgePencil::of(sums, job.precision, job.options.penalty, alphas, kJitter, job.pool);
  if (!pencil) return std::nullopt;
  const Nodes nodes(job, *pencil, alphas);
  const TallSearch search{job, sums, *pencil, nodes, alphas};
  const Index p = pencil->size();
  const Index targets = sums->targets();
  const Index count = std::ssize(alphas);
  const Index pooled_work = p * (5 * targets / 2 + count * (p / 2 + 40));
  const bool pools =
      job.may_pool && count > 2 && pooled_work < targets * (nodes.work() + 8 * count);
  return pools ? by_pooled_targets(search) : by_each_target(search);
}

}  // namespace gramfit::detail

#include "effects/preconditioner.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "support/vector_buffer.hpp"

namespace gramfit::detail {

LevelPreconditioner LevelPreconditioner::diagonal(std::span<const double> inverse_masses) {
  LevelPreconditioner result;
  for (Index i = 0; i < std::ssize(inverse_masses); ++i) result.end_step(i, inverse_masses[i]);
  return result;
}

LevelPreconditioner LevelPreconditioner::exact(const SparseTriangle& schur,
                                               std::span<const double> inverse_masses) {
  // A pivot below this fraction of its diagonal entry is rounding error.
  constexpr double kLeastPivot = 1e-10;
  const Index size = std::ssize(schur.diagonal);
  VectorBuffer rows(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index at = schur.starts[i]; at < schur.starts[i + 1]; ++at) {
      rows[i][schur.columns[at]] = rows[schur.columns[at]][i] = schur.values[at];
    }
  }
  std::vector<double> pivots = schur.diagonal;
  std::vector<Index> left(size);
  for (Index i = 0; i < size; ++i) left[i] = i;
  const auto fraction = [&](Index i) { return pivots[i] > 0 ? pivots[i] / schur.diagonal[i] : 0; };

  LevelPreconditioner result;
  while (!left.empty()) {
    const auto best = std::ranges::max_element(left, {}, fraction);
    const Index i = *best;
    if (fraction(i) < kLeastPivot) break;
    left.erase(best);
    for (const Index k : result.order_) {
      if (rows[k][i] != 0) kernels().add_scaled(rows[i], -rows[k][i] / pivots[k], rows[k], size);
    }
    for (const Index j : left) {
      if (rows[i][j] == 0) continue;
      result.steps_.add(j, -rows[i][j] / pivots[i]);
      pivots[j] -= rows[i][j] / pivots[i] * rows[i][j];
    }
    result.end_step(i, 1 / pivots[i]);
  }
  // Unlike zero, this pivot lets the iterations find a link that was too weak to count.
  for (const Index i : left) result.end_step(i, inverse_masses[i]);
  return result;
}

/// A weighted graph of levels, from which they are eliminated in order of degree. That would join
/// each one's neighbours in a clique, but a random tree with the same expectation takes its place.
class LevelPreconditioner::Graph {
 public:
  explicit Graph(Index size) : heads_(size, kNone), degrees_(size), places_(size, -1) {}

  void link(Index a, Index b, double weight) {
    if (!(weight > 0)) return;
    add_half(a, b, weight);
    add_half(b, a, weight);
  }

  /// Adds to the star: the neighbours of what is being eliminated.
  void add_neighbour(Index level, double weight) {
    std::int32_t& place = places_[level];
    if (place < 0) {
      place = static_cast<std::int32_t>(star_.size());
      star_.push_back({0, static_cast<std::int32_t>(level)});
    }
    star_[place].weight += weight;
  }

  /// Links the star's levels to each other, and empties it.
  void join_star(double inverse_pivot) {
    for (const Neighbour& each : star_) places_[each.level] = -1;
    const Index size = std::ssize(star_);
    if (size <= 3) {  // the clique is no larger than the star
      for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j < i; ++j) {
          link(star_[i].level, star_[j].level, star_[i].weight * inverse_pivot * star_[j].weight);
        }
      }
      return star_.clear();
    }
    std::ranges::sort(star_, std::greater{});
    cumulative_.assign(1, star_[0].weight);
    for (Index i = 1; i < size; ++i) {
      const double before = cumulative_.back();
      const double drawn = std::ldexp(static_cast<double>(random_()), -31) * before;
      const Index j = std::ranges::lower_bound(cumulative_, drawn) - cumulative_.begin();
      link(star_[i].level, star_[j].level, star_[i].weight * inverse_pivot * before);
      cumulative_.push_back(before + star_[i].weight);
    }
    star_.clear();
  }

  LevelPreconditioner eliminate(ThreadPool& pool) {
    LevelPreconditioner result;
    const Index size = std::ssize(heads_);
    for (Index level = size; level-- > 0;) enqueue(level);
    while (std::ssize(result.order_) < size) {
      if (result.order_.size() % 4096 == 0) pool.poll();
      const Index level = dequeue();
      double pivot = 0;
      for (Index at = heads_[level]; at != kNone;) {
        const Half half = halves_[at];
        halves_[at].next = std::exchange(free_, at);
        at = half.next;
        if (degrees_[half.to] == kEliminated) continue;
        --degrees_[half.to];
        add_neighbour(half.to, half.weight);
        pivot += half.weight;
      }
      // The last level of a connected set has no pivot. Its effect is zero.
      const double inverse = pivot > 0 ? 1 / pivot : 0;
      for (const Neighbour& each : star_) {
        result.steps_.add(each.level, each.weight * inverse);
      }
      join_star(inverse);
      const auto neighbours = std::span(result.steps_.columns).subspan(result.steps_.starts.back());
      for (const Index each : neighbours) enqueue(each);
      result.end_step(level, inverse);
    }
    return result;
  }

 private:
  static constexpr Index kNone = -1;
  static constexpr Index kEliminated = -1;
  /// Higher degrees than this are not told apart.
  static constexpr Index kMostDegree = 1024;

  /// An edge, in the list of one of its ends. It stays there after the other is eliminated.
  struct Half {
    double weight;
    Index next;
    std::int32_t to;
  };
  struct Neighbour {
    double weight;
    std::int32_t level;
    auto operator<=>(const Neighbour&) const = default;
  };

  void add_half(Index from, Index to, double weight) {
    if (free_ == kNone) {
      free_ = std::ssize(halves_);
      halves_.push_back({0, kNone, 0});
    }
    const Index at = std::exchange(free_, halves_[free_].next);
    halves_[at] = {weight, std::exchange(heads_[from], at), static_cast<std::int32_t>(to)};
    ++degrees_[from];
  }

  /// A level is queued again whenever its degree may have changed, and stale entries are skipped.
  void enqueue(Index level) {
    const Index degree = std::min(degrees_[level], kMostDegree);
    if (degree >= std::ssize(queues_)) queues_.resize(degree + 1);
    queues_[degree].push_back(static_cast<std::int32_t>(level));
    least_degree_ = std::min(least_degree_, degree);
  }

  Index dequeue() {
    for (;;) {
      while (queues_[least_degree_].empty()) ++least_degree_;
      const Index level = queues_[least_degree_].back();
      queues_[least_degree_].pop_back();
      if (std::min(degrees_[level], kMostDegree) != least_degree_) continue;
      degrees_[level] = kEliminated;
      return level;
    }
  }

  std::vector<Half> halves_;
  Index free_ = kNone;
  std::vector<Index> heads_;
  std::vector<Index> degrees_;
  std::vector<std::vector<std::int32_t>> queues_;
  Index least_degree_ = 0;
  std::vector<Neighbour> star_;
  /// Where each level is in the star, or -1.
  Codes places_;
  std::vector<double> cumulative_;
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same in every run
};

LevelPreconditioner LevelPreconditioner::approximate(const Cells& cells,
                                                     const SparseTriangle* schur,
                                                     ThreadPool& pool) {
  Graph graph(cells.levels());
  for (Index f = 0; f < cells.factors(); ++f) {
    const Range block = cells.levels_of(f);
    for (Index i = block.begin; schur != nullptr && i < block.end; ++i) {
      for (Index at = schur->starts[i]; at < schur->starts[i + 1]; ++at) {
        if (schur->columns[at] < block.end) graph.link(i, schur->columns[at], -schur->values[at]);
      }
    }
    for (Index g = 0; schur == nullptr && g < cells.groups(); ++g) {
      if (g % 4096 == 0) pool.poll();
      for (Index cell = cells.cells_of(g).begin; cell < cells.cells_of(g).end; ++cell) {
        graph.add_neighbour(block.begin + cells.codes(f)[cell], cells.weight(cell));
      }
      graph.join_star(cells.inverse_masses()[g]);
    }
  }
  return graph.eliminate(pool);
}

}  // namespace gramfit::detail

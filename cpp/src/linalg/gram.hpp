// The one pass: all products of a set of long vectors, packed a panel at a time on every thread.
#pragma once

#include <functional>
#include <vector>

#include "gramfit/plan.hpp"
#include "support/extended.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

struct Loan;

/// A segment of every vector, packed for the product kernel.
struct Panel {
  /// `low` is set in extended precision only.
  MutableVectors vectors;
  /// Whether the fill left any low part that is not zero.
  bool has_low = false;
  /// A fill may note how many ones it left in the first vector, for the next fill to keep.
  Index ones = 0;
  /// A fill may add the weights that it reads.
  WeightTotals weight_totals = {0, 0};
  /// Where this is set, a fill may lend vectors instead of packing them.
  Loan* loan = nullptr;

  [[nodiscard]] MutableVectors slice(Index first, Index count) const {
    const Index offset = first * vectors.stride;
    return {vectors.high + offset, vectors.stride, count,
            vectors.low != nullptr ? vectors.low + offset : nullptr};
  }
};

struct VectorSource {
  Index vectors;
  /// The first `shared` vectors are multiplied with all others; each later one only with those and
  /// itself.
  Index shared;
  Range elements;
  /// Packs these elements of every vector, padded.
  std::function<void(Range, Panel&)> fill;
  /// Optional. As `Matrix::locate`, for the cells that those elements will read.
  std::function<void(Range, Index, std::vector<const char*>&)> locate;
  /// Whether `fill` makes use of `Panel::loan`.
  bool lends = false;
  /// Unless set, `Gram::shared` is left empty.
  bool among_shared = true;
};

struct Gram {
  /// Of the shared vectors.
  Symmetric shared;
  /// For each later vector: its products with the shared vectors, then with itself.
  std::vector<ExtendedVector> others;
  WeightTotals weight_totals = {0, 0};
};

/// In doubles: the memory that `gram` needs, apart from the data.
double gram_memory(Index vectors, Index shared, Precision precision, int workers);

Gram gram(const VectorSource& source, Precision precision, ThreadPool& pool);

}  // namespace gramfit::detail

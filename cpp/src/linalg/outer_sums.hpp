// One thread's sums in double by the outer-product kernel, which can read vectors where they lie.
#pragma once

#include <vector>

#include "kernels/outer.hpp"
#include "linalg/gram.hpp"

namespace gramfit::detail {

/// What a fill may give in place of packed vectors: the members of an `OuterSum`. At first every
/// vector is the panel's own, with no shift.
struct Loan {
  std::vector<Contiguous> contiguous;
  std::vector<Interleaved> interleaved;
  Array shift;
  const double* scale = nullptr;
  bool erase = false;
  /// In segments of `kSegmentBytes`: what the next fill will pack.
  std::vector<const char*> ahead;

  static constexpr Index kSegmentBytes = kOuterStep * sizeof(double);
};

class OuterSums {
 public:
  /// Whether this is faster than products of packed vectors. It does not depend on the threads.
  static bool suits(const VectorSource& source);

  explicit OuterSums(const VectorSource& source);

  /// Adds the products of some elements to `out`, filling the panel with `length` at a time.
  void add(Range elements, Index length, Panel& panel, const MutableVectors& out, ThreadPool& pool);

 private:
  void reset_loan(const Panel& panel);

  const VectorSource& source_;
  Loan loan_;
  Array workspace_;
};

}  // namespace gramfit::detail

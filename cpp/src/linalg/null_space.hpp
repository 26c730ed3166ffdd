// An orthonormal basis of some null vectors, in double-double.
#pragma once

#include <vector>

#include "support/extended.hpp"
#include "support/thread_pool.hpp"

namespace gramfit::detail {

class NullSpace {
 public:
  NullSpace() = default;
  /// The vectors must be independent, and of one length.
  NullSpace(std::vector<ExtendedVector> vectors, ThreadPool& pool);

  /// Takes away a vector's component in the space.
  void remove_from(ExtendedVector& vector) const;

 private:
  std::vector<ExtendedVector> units_;
};

}  // namespace gramfit::detail

// Pseudo-random vectors, which are the same in every run.
#pragma once

#include <cmath>
#include <random>

#include "support/memory.hpp"

namespace gramfit::detail {

/// Uniform between -1 and 1.
inline Array random_vector(Index size, Index seed) {
  std::mt19937_64 random(seed);
  Array values(size);
  for (double& value : values) value = std::ldexp(static_cast<double>(random()), -63) - 1;
  return values;
}

}  // namespace gramfit::detail

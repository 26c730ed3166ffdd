// Working memory: aligned arrays, and the refusal of problems that cannot fit.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gramfit/views.hpp"

namespace gramfit::detail {

void* allocate_aligned(std::size_t bytes);
void release_aligned(void* memory, std::size_t bytes) noexcept;

/// Aligns medium arrays to cache lines, and large ones to huge pages, to save page faults.
template <class T>
struct AlignedAllocator {
  using value_type = T;

  AlignedAllocator() = default;
  template <class U>
  AlignedAllocator(const AlignedAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) { release_aligned(memory, count * sizeof(T)); }
  bool operator==(const AlignedAllocator& /*other*/) const = default;
};

using Array = std::vector<double, AlignedAllocator<double>>;

/// A result for the caller, on huge pages if it is large.
std::vector<double> zeros(Index count);

/// Whether this many doubles fit in the memory that the process may use.
bool fits_in_memory(double doubles);

/// Throws `TooLarge` unless they do. `purpose` and `remedy` go into the message.
void require_memory(double doubles, const std::string& purpose, const std::string& remedy);

}  // namespace gramfit::detail

#include "support/memory.hpp"

#include <memory>
#include <new>

#include "gramfit/errors.hpp"
#include "support/machine.hpp"
#include "support/text.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace gramfit::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

std::align_val_t alignment_for(std::size_t bytes) {
  // Aligning a short array would cost more than it saves.
  if (bytes <= 1024) return std::align_val_t{alignof(std::max_align_t)};
  return std::align_val_t{64};
}

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#if defined(__linux__)
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

void* allocate_aligned(std::size_t bytes) {
  if (bytes < kHugePage) return ::operator new(bytes, alignment_for(bytes));
  // glibc maps a large aligned block anew each time, with all its page faults, but reuses a plain
  // one. So this aligns by hand, and keeps the block's address in front.
  const std::size_t whole_pages = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  std::size_t space = whole_pages + kHugePage;
  void* const block = ::operator new(space + sizeof(void*));
  void* memory = static_cast<char*>(block) + sizeof(void*);
  std::align(kHugePage, whole_pages, memory, space);
  static_cast<void**>(memory)[-1] = block;
  prefer_huge_pages(memory, whole_pages);
  return memory;
}

void release_aligned(void* memory, std::size_t bytes) noexcept {
  if (bytes < kHugePage) return ::operator delete(memory, alignment_for(bytes));
  ::operator delete(static_cast<void**>(memory)[-1]);
}

std::vector<double> zeros(Index count) {
  std::vector<double> values;
  values.reserve(count);
  prefer_huge_pages(values.data(), count * sizeof(double));
  values.resize(count);
  return values;
}

bool fits_in_memory(double doubles) {
  constexpr double kAlwaysFits = 8e6;  // spares small fits the system calls
  return doubles < kAlwaysFits || doubles * sizeof(double) <= memory_limit();
}

void require_memory(double doubles, const std::string& purpose, const std::string& remedy) {
  if (fits_in_memory(doubles)) return;
  const auto gigabytes = [](double bytes) { return static_cast<double>(Index(bytes / 1e8)) / 10; };
  throw TooLarge(
      {"",
       text(purpose, " would need ", gigabytes(doubles * sizeof(double)),
            " GB of memory, but this process may use ", gigabytes(memory_limit()), " GB"),
       remedy});
}

}  // namespace gramfit::detail

#include "support/memory.hpp"

#include <algorithm>
#include <array>
#include <atomic>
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

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kLarge = std::size_t{64} << 10;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

std::align_val_t alignment_for(std::size_t bytes) {
  // Aligning a short array would cost more than it saves.
  if (bytes <= 1024) return std::align_val_t{alignof(std::max_align_t)};
  return std::align_val_t{kCacheLine};
}

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#if defined(__linux__)
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

/// Stands in front of a large array, which is aligned by hand.
struct Header {
  void* block;
  std::size_t capacity;
};

Header& header_of(void* memory) { return static_cast<Header*>(memory)[-1]; }

/// The last few large arrays to be released. The system would take their pages back, and the next
/// fit of a few milliseconds would spend half its time getting them again.
class Spares {
 public:
  /// Null if none is of about this size.
  void* take(std::size_t bytes) {
    if (busy_.test_and_set()) return nullptr;
    void* found = nullptr;
    for (std::size_t k = count_; k > 0 && found == nullptr; --k) {
      const std::size_t capacity = header_of(arrays_[k - 1]).capacity;
      if (capacity >= bytes && capacity <= bytes + bytes / 2) found = remove(k - 1);
    }
    busy_.clear();
    return found;
  }

  void put(void* memory) {
    const auto [block, capacity] = header_of(memory);
    if (capacity > kMostBytes || busy_.test_and_set()) return ::operator delete(block);
    while (count_ == arrays_.size() || bytes_ + capacity > kMostBytes)
      ::operator delete(header_of(remove(0)).block);
    arrays_[count_++] = memory;
    bytes_ += capacity;
    busy_.clear();
  }

 private:
#if defined(__SANITIZE_ADDRESS__)
  static constexpr std::size_t kMostBytes = 0;  // so that a use after release is seen
#else
  static constexpr std::size_t kMostBytes = std::size_t{64} << 20;
#endif

  void* remove(std::size_t k) {
    void* const memory = arrays_[k];
    std::copy(arrays_.data() + k + 1, arrays_.data() + count_, arrays_.data() + k);
    --count_;
    bytes_ -= header_of(memory).capacity;
    return memory;
  }

  /// Nobody waits for it, so a `fork` while it is set does no harm.
  std::atomic_flag busy_;
  /// The oldest first.
  std::array<void*, 64> arrays_{};
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
};

constinit Spares spares;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

void* allocate_aligned(std::size_t bytes) {
  if (bytes < kLarge) return ::operator new(bytes, alignment_for(bytes));
  const std::size_t unit = bytes < kHugePage ? kCacheLine : kHugePage;
  const std::size_t capacity = (bytes + unit - 1) / unit * unit;
  if (void* spare = spares.take(capacity)) return spare;
  std::size_t space = capacity + unit;
  void* const block = ::operator new(space + sizeof(Header));
  void* memory = static_cast<char*>(block) + sizeof(Header);
  std::align(unit, capacity, memory, space);
  header_of(memory) = {block, capacity};
  prefer_huge_pages(memory, capacity);
  return memory;
}

void release_aligned(void* memory, std::size_t bytes) noexcept {
  bytes < kLarge ? ::operator delete(memory, alignment_for(bytes)) : spares.put(memory);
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

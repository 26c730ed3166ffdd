// Sums by level from several threads, with the same bits for any number of them.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "effects/design.hpp"

namespace gramfit::detail {

/// A table for each task, which it keeps from one pass to the next.
class PartialSums {
 public:
  /// For passes over so many rows, which add to so many levels.
  PartialSums(Index rows, Index levels) : levels_(levels) {
    const Index worthwhile = std::clamp<Index>(rows / std::max(kRowsForThreads, 16 * levels),
                                               rows < 2 * kRowsForThreads ? 1 : 2, 256);
    tables_.resize(std::bit_floor<std::uint64_t>(worthwhile) - 1);
  }

  [[nodiscard]] Index tasks() const { return std::ssize(tables_) + 1; }

  /// Calls `body(task, table)` on a table of zeros for every task, and writes their sum to `out`.
  template <class Body>
  void run(Index width, double* out, ThreadPool& pool, const Body& body) {
    const Index size = levels_ * width;
    pool.run(tasks(), [&](Index task, int /*worker*/) {
      if (task == 0) {
        std::fill_n(out, size, 0.0);
      } else {
        tables_[task - 1].assign(size, 0.0);
      }
      body(task, task == 0 ? out : tables_[task - 1].data());
    });
    pool.split(size, ceil_div(4 * kRowsForThreads, tasks()), [&](Range own) {
      for (const Array& table : tables_) {
        kernels().add_scaled(out + own.begin, 1, table.data() + own.begin, own.size());
      }
    });
  }

 private:
  Index levels_;
  std::vector<Array> tables_;
};

}  // namespace gramfit::detail

// The threads of one call.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "gramfit/execution.hpp"
#include "support/range.hpp"

namespace gramfit::detail {

/// Threads start on first use and end with the pool. None outlives a call, so `fork` is safe.
///
/// Callers cut their work by the data's shape alone, never by the number of threads, which is what
/// makes results the same for any number.
class ThreadPool {
 public:
  explicit ThreadPool(const Execution& execution);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// How many workers `run` would give this many tasks. Within a task, the answer is one.
  int workers(Index tasks);

  /// Calls `body(task, worker)` for every task, taken in order, and rethrows the first exception.
  void run(Index tasks, const std::function<void(Index, int)>& body);

  /// Calls `body(range)` on the pieces of [0, total).
  template <class Body>
  void split(Index total, Index piece_size, const Body& body) {
    if (total <= piece_size) return body(Range{0, total});
    run(ceil_div(total, piece_size),
        [&](Index task, int /*worker*/) { body(piece(task, piece_size, total)); });
  }

  /// Throws `Interrupted` once the caller has asked to stop or a task has failed. Long loops call
  /// it from any thread.
  void poll();

  /// Waits, within a task, until other tasks make the condition true.
  void wait_until(const std::function<bool()>& condition);

 private:
  using Clock = std::chrono::steady_clock;

  struct Job {
    const std::function<void(Index, int)>& body;
    Index tasks;
    int workers;
    std::atomic<Index> next = 0;
  };

  void worker_loop(int worker);
  void drain(Job& job, int worker);
  void check_interrupt();
  void fail(std::exception_ptr error);

  const Execution& execution_;
  int limit_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point last_check_;

  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Job* job_ = nullptr;
  bool closing_ = false;
  std::exception_ptr error_;
  std::atomic<Index> generation_ = 0;
  std::atomic<int> working_ = 0;
  std::atomic<bool> running_ = false;
  std::atomic<bool> failed_ = false;
};

}  // namespace gramfit::detail

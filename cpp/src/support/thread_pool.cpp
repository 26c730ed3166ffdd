#include "support/thread_pool.hpp"

#include <cstdlib>
#include <utility>

#include "support/errors.hpp"

namespace gramfit::detail {
namespace {

using namespace std::chrono_literals;

/// Waking a sleeping thread costs as much as a small task, so waits spin this long first.
constexpr auto kSpin = 1ms;

template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

/// In a library loaded at run time, a thread's first exception allocates the state that tracks
/// exceptions, and the process aborts if that fails. So it must not wait until memory has run out.
void prepare_for_exceptions() {
  [[maybe_unused]] const volatile int count = std::uncaught_exceptions();
}

/// Uses `malloc`, because even `new (std::nothrow)` throws internally.
bool has_spare_memory() {
  void* volatile probe = std::malloc(std::size_t{64} << 10);  // NOLINT(*-no-malloc)
  const bool granted = probe != nullptr;
  std::free(probe);  // NOLINT(*-no-malloc)
  return granted;
}

}  // namespace

ThreadPool::ThreadPool(const Execution& execution)
    : execution_(execution), limit_(execution.threads) {
  prepare_for_exceptions();
  if (limit_ < 0) {
    refuse(Subject{"threads"}, "is ", limit_, Remedy{"Give a positive number, or 0 for all cores"});
  }
}

ThreadPool::~ThreadPool() {
  if (threads_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    ++generation_;
  }
  wake_.notify_all();
  for (auto& thread : threads_) thread.join();
}

int ThreadPool::workers(Index tasks) {
  if (tasks <= 1 || running_) return 1;
  if (limit_ == 0) limit_ = available_threads();
  return static_cast<int>(std::min<Index>(limit_, tasks));
}

void ThreadPool::run(Index tasks, const std::function<void(Index, int)>& body) {
  Job job{body, tasks, workers(tasks)};
  if (job.workers == 1) {
    for (Index task = 0; task < tasks; ++task) {
      if (task > 0) poll();
      body(task, 0);
    }
    return;
  }
  running_ = true;
  {
    const std::scoped_lock lock(mutex_);
    job_ = &job;
    ++generation_;
  }
  wake_.notify_all();
  try {
    while (std::ssize(threads_) + 1 < job.workers) {
      threads_.emplace_back(&ThreadPool::worker_loop, this, static_cast<int>(threads_.size()) + 1);
    }
  } catch (const std::exception&) {
    limit_ = static_cast<int>(threads_.size()) + 1;  // the system cannot start more threads
  }
  drain(job, 0);
  {
    const std::scoped_lock lock(mutex_);
    job_ = nullptr;
  }
  const auto idle = [&] { return working_ == 0; };
  for (spin_until(idle); !idle(); std::this_thread::sleep_for(50us)) check_interrupt();
  running_ = false;
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::poll() {
  if (std::this_thread::get_id() == caller_) check_interrupt();
  if (failed_) throw Interrupted();
}

void ThreadPool::wait_until(const std::function<bool()>& condition) {
  for (spin_until(condition); !condition(); std::this_thread::sleep_for(50us)) poll();
}

void ThreadPool::worker_loop(int worker) {
  if (!has_spare_memory()) return;  // the others take its tasks
  prepare_for_exceptions();
  for (Index seen = 0;;) {
    const auto called = [&] { return generation_ != seen; };
    spin_until(called);
    std::unique_lock lock(mutex_);
    wake_.wait(lock, called);
    seen = generation_;
    if (closing_) return;
    if (job_ == nullptr || worker >= job_->workers) continue;
    Job& job = *job_;
    ++working_;
    lock.unlock();
    drain(job, worker);
    --working_;
  }
}

void ThreadPool::drain(Job& job, int worker) {
  try {
    for (Index task = job.next++; task < job.tasks; task = job.next++) {
      poll();
      job.body(task, worker);
    }
  } catch (...) {
    fail(std::current_exception());
  }
}

void ThreadPool::check_interrupt() {
  if (!execution_.interrupted || failed_) return;
  const auto now = Clock::now();
  if (last_check_ == Clock::time_point{}) last_check_ = now;
  if (now - last_check_ < 50ms) return;
  last_check_ = now;
  try {
    if (execution_.interrupted()) throw Interrupted();
  } catch (...) {
    fail(std::current_exception());
    if (!running_) throw;
  }
}

void ThreadPool::fail(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = std::move(error);
  failed_ = true;
}

}  // namespace gramfit::detail

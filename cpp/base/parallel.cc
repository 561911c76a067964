#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/check.h"
#include "base/memory.h"

namespace ragproof {
namespace {

// How many loops enclose the code that this thread is running.
thread_local int nesting = 0;

struct Loop {
  const std::function<void(size_t)>& body;
  const size_t count;
  const int depth;
  std::atomic<size_t> next{0};
  int helpers = 0;             // Guarded by the pool's mutex,
  std::exception_ptr error{};  // as is this.
};

class Pool {
 public:
  std::atomic<size_t> threads{std::max(1u, std::thread::hardware_concurrency())};

  void Run(Loop& loop) {
    std::unique_lock lock(mutex_);
    for (; workers_ + 1 < threads; ++workers_) std::thread(&Pool::Work, this, workers_ + 1).detach();
    loops_.push_back(&loop);
    Signal();
    Drain(loop, lock);
    loops_.erase(std::find(loops_.begin(), loops_.end(), &loop));
    // Only deeper loops are safe to help here: one as shallow could reuse scratch memory that this thread still holds.
    while (loop.helpers > 0) HelpOrWait(loop.depth + 1, lock);
  }

 private:
  void Work(size_t rank) {
    std::unique_lock lock(mutex_);
    for (;;) {
      if (rank < threads) {
        HelpOrWait(0, lock);
        Scratch::ReleaseLarge();
      } else {
        changed_.wait(lock);
      }
    }
  }

  void HelpOrWait(int least_depth, std::unique_lock<std::mutex>& lock) {
    Loop* chosen = nullptr;
    for (Loop* loop : loops_) {
      const bool open = loop->depth >= least_depth && loop->next < loop->count;
      if (open && (!chosen || loop->depth < chosen->depth)) chosen = loop;
    }
    if (!chosen) return Wait(lock);
    ++chosen->helpers;
    Drain(*chosen, lock);
    --chosen->helpers;
    Signal();
  }

  void Drain(Loop& loop, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    const int outer = nesting;
    nesting = loop.depth + 1;
    std::exception_ptr error;
    try {
      for (size_t index = loop.next++; index < loop.count; index = loop.next++) loop.body(index);
    } catch (...) {
      error = std::current_exception();
      loop.next = loop.count;
    }
    nesting = outer;
    lock.lock();
    if (error && !loop.error) loop.error = error;
  }

  // A model's operators follow each other within microseconds, far sooner than a sleeping thread wakes.
  void Wait(std::unique_lock<std::mutex>& lock) {
    const size_t seen = version_;
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
    while (version_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    changed_.wait(lock, [&] { return version_ != seen; });
  }

  void Signal() {
    ++version_;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<size_t> version_{0};
  std::vector<Loop*> loops_;
  size_t workers_ = 0;
};

// Never destroyed: its threads may still be running when the process exits.
Pool& ThePool() {
  static Pool* pool = new Pool;
  return *pool;
}

}  // namespace

void SetThreadCount(size_t count) {
  Require(count >= 1 && count <= 1024, "Expected a thread count from 1 to 1024.");
  ThePool().threads = count;
}

size_t ThreadCount() { return ThePool().threads; }

size_t ThreadsAtHand() { return nesting > 0 ? 1 : ThreadCount(); }

void ParallelFor(size_t count, const std::function<void(size_t)>& body) {
  if (count <= 1 || ThreadCount() == 1) {
    for (size_t index = 0; index < count; ++index) body(index);
    return;
  }
  Loop loop{body, count, nesting};
  ThePool().Run(loop);
  if (loop.error) std::rethrow_exception(loop.error);
}

void ParallelRuns(size_t size, size_t grain, const std::function<void(size_t, size_t)>& body) {
  ParallelFor(CeilDiv(size, grain), [&](size_t run) { body(run * grain, std::min(size, (run + 1) * grain)); });
}

}  // namespace ragproof

#include "kernels/peak.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "base/parallel.h"
#include "base/tensor.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// The best of several runs of work(thread), which returns how much it did, as a rate over all threads.
template <typename Work>
double BestRate(Work work) {
  std::vector<double> done(ThreadCount());
  double best = 0;
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    ParallelFor(done.size(), [&](size_t thread) { done[thread] = work(thread, done.size()); });
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, std::accumulate(done.begin(), done.end(), 0.0) / seconds.count());
  }
  return best;
}

}  // namespace

Peaks MeasurePeaks() {
  constexpr size_t kRounds = 20'000'000;
  const Isa& isa = ActiveIsa();
  const Tensor memory(DataType::kFloat32, {int64_t{1} << 27});
  std::fill_n(memory.floats(), memory.size(), 1.f);
  return {BestRate([&](size_t, size_t) { return isa.peak_floats(kRounds); }),
          BestRate([&](size_t, size_t) { return isa.peak_int8(kRounds, false); }),
          BestRate([&](size_t, size_t) { return isa.peak_int8(kRounds, true); }),
          BestRate([&](size_t thread, size_t threads) {
            // Two streams at once keep more reads in flight than one.
            const size_t half = memory.size() / threads / 2;
            const float* part = memory.floats() + 2 * half * thread;
            return isa.dot(part, part + half, half) > 0 ? static_cast<double>(2 * half * sizeof(float)) : 0;
          })};
}

}  // namespace ragproof

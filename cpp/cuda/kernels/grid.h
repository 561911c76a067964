// How a kernel is written, so that nvcc and the host's compiler can both build it.
//
// A launch gives each item of a batch the same number of blocks. A kernel's `Run(block, item, shared)` is a sequence of
// phases. `block.Each(phase)` calls phase(thread) for each of the block's threads, and ends in a barrier. Whatever a
// kernel writes is written and read only inside phases, and all of a block's threads go through the same phases.
#pragma once

#include <algorithm>
#include <cstddef>

#if defined(__CUDACC__)
#define RAGPROOF_DEVICE __device__
#else
#define RAGPROOF_DEVICE
#endif

namespace ragproof::cuda {

constexpr unsigned kThreads = 256;
// How many elements a block takes, where each costs about a load and a store, and where each is a loop.
constexpr size_t kLightShare = 16 * kThreads, kHeavyShare = kThreads;

template <typename Kernel>
struct Grid {
  const typename Kernel::Item* items;
  unsigned count, blocks_each;
};

// For a kernel that needs no shared memory.
struct Unshared {};

struct Sums {
  double of[kThreads];
};

// Calls use(i) for this block's share of [0, n). Neighbouring threads take neighbouring elements.
template <typename Block, typename Use>
RAGPROOF_DEVICE void Spread(const Block& block, size_t n, size_t share, Use use) {
  const size_t begin = block.index * share, end = std::min(n, begin + share);
  if (begin >= end) return;
  block.Each([&](unsigned thread) {
    for (size_t i = begin + thread; i < end; i += kThreads) use(i);
  });
}

// *total = the sum of term(i) over [begin, end), in an order that is always the same.
template <typename Block, typename Term>
RAGPROOF_DEVICE void Sum(const Block& block, Sums& sums, size_t begin, size_t end, double* total, Term term) {
  block.Each([&](unsigned thread) {
    double sum = 0;
    for (size_t i = begin + thread; i < end; i += kThreads) sum += term(i);
    sums.of[thread] = sum;
  });
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    block.Each([&](unsigned thread) {
      if (thread < half) sums.of[thread] += sums.of[thread + half];
      if (thread == 0 && half == 1) *total = sums.of[0];
    });
  }
}

// partials[block] = the sum of term(i) over this block's share of [0, n), if it has one.
template <typename Block, typename Term>
RAGPROOF_DEVICE void SumShare(const Block& block, Sums& sums, size_t n, double* partials, Term term) {
  const size_t begin = block.index * kLightShare, end = std::min(n, begin + kLightShare);
  if (begin < end) Sum(block, sums, begin, end, partials + block.index, term);
}

}  // namespace ragproof::cuda

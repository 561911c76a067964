// Exact top-k. An item is one query.
#pragma once

#include <cmath>

#include "cuda/kernels/grid.h"
#include "index/top_k.h"

namespace ragproof::cuda {

// A warp reads each row, so that neighbouring threads read neighbouring values.
struct ScoreKernel {
  static constexpr unsigned kLanes = 32, kRows = kThreads / kLanes;

  struct Item {
    Vectors vectors;
    const float* query;
    Match* matches;
  };
  struct Shared {
    // The spare column keeps the threads that sum the rows in different banks.
    float sums[kRows][kLanes + 1];
  };

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared& shared) {
    const size_t first = size_t{block.index} * kRows, width = item.vectors.dimensions;
    block.Each([&](unsigned thread) {
      const size_t row = first + thread / kLanes;
      float sum = 0;
      for (size_t i = thread % kLanes; i < width && row < item.vectors.count; i += kLanes) {
        sum += item.vectors.values[row * width + i] * item.query[i];
      }
      shared.sums[thread / kLanes][thread % kLanes] = sum;
    });
    block.Each([&](unsigned thread) {
      if (thread >= kRows || first + thread >= item.vectors.count) return;
      float score = 0;
      for (unsigned lane = 0; lane < kLanes; ++lane) score += shared.sums[thread][lane];
      item.matches[first + thread] = {static_cast<uint32_t>(first + thread), score};
    });
  }
};

// Each block sorts a tile of matches, by Batcher's bitonic network, and keeps the best. Repeating it leaves one list.
struct SelectKernel {
  static constexpr unsigned kTile = 2048;

  struct Item {
    const Match* in;
    size_t count, keep;
    Match* out;
  };
  struct Shared {
    Match tile[kTile];
  };

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared& shared) {
    Match* tile = shared.tile;
    block.Each([&](unsigned thread) {
      for (unsigned i = thread; i < kTile; i += kThreads) {
        const size_t at = size_t{block.index} * kTile + i;
        tile[i] = at < item.count ? item.in[at] : Match{UINT32_MAX, -INFINITY};
      }
    });
    for (unsigned run = 2; run <= kTile; run *= 2) {
      for (unsigned gap = run / 2; gap > 0; gap /= 2) {
        block.Each([&](unsigned thread) {
          for (unsigned pair = thread; pair < kTile / 2; pair += kThreads) {
            const unsigned low = 2 * pair - (pair & (gap - 1));
            const Match a = tile[low], b = tile[low + gap];
            if (Better(b, a) != ((low & run) == 0)) continue;
            tile[low] = b;
            tile[low + gap] = a;
          }
        });
      }
    }
    block.Each([&](unsigned thread) {
      for (size_t i = thread; i < item.keep; i += kThreads) item.out[block.index * item.keep + i] = tile[i];
    });
  }
};

}  // namespace ragproof::cuda

// Node runs calls on four threads of its own, which share one pool. These do so too, for the thread sanitizer.
#include <atomic>
#include <functional>
#include <thread>

#include "each_isa.h"
#include "index/memory_index.h"
#include "kernels/attention.h"
#include "kernels/filters.h"
#include "kernels/linear.h"
#include "matches.h"

namespace ragproof {
namespace {

void AtOnce(const std::vector<std::function<void()>>& callers) {
  std::vector<std::thread> threads(callers.begin(), callers.end());
  for (std::thread& thread : threads) thread.join();
}

TEST(CallersTest, LoopsEndRightWhileOthersThrowAndTheThreadCountChanges) {
  SetThreadCount(4);
  const auto count = [] {
    for (int round = 0; round < 50; ++round) {
      std::vector<int> visits(6 * 9);
      ParallelFor(6, [&](size_t i) { ParallelFor(9, [&](size_t j) { ++visits[9 * i + j]; }); });
      EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
    }
  };
  const auto fail = [] {
    const auto inner = [](size_t j) {
      if (j == 3) throw std::out_of_range("refused");
    };
    for (size_t round = 0; round < 50; ++round) {
      SetThreadCount(1 + round % 5);
      EXPECT_THROW(ParallelFor(4, [&](size_t) { ParallelFor(5, inner); }), std::out_of_range);
    }
  };
  AtOnce({count, count, count, fail});
}

// Each of these kernels holds scratch memory across a loop, during which its thread may help another caller.
Floats ThroughKernels(const Tensor& packed, unsigned seed) {
  constexpr Extent kResized{40, 32};
  const Levels pixels = RandomLevels(3 * 70 * 50, seed);
  Levels resized(3 * kResized.rows * kResized.columns);
  Fit(pixels.data(), {70, 50}, Filter::kBilinear, {kResized, kResized, 0, 0}, resized.data());
  const Floats x(resized.begin(), resized.end());
  Floats qkv = Unwritten(40 * 144), out = Unwritten(40 * 48);
  Linear(PackedMatrix(packed.levels(), packed.bytes()), {40, x.data(), qkv.data()});
  Attention({1, 40, 3, 16, false}, qkv.data(), out.data(), nullptr);
  return out;
}

TEST(CallersTest, KernelsGiveTheBitsThatTheyGiveAlone) {
  SetThreadCount(1);
  const Tensor packed =
      PackedMatrix::Pack(RandomFloats(96 * 144, 1, 1e-3f).data(), 96, 144, false, Packing::kRotatedInt8);
  const Floats alone[] = {ThroughKernels(packed, 0), ThroughKernels(packed, 1)};
  SetThreadCount(3);
  const auto batch = [&](size_t items) {
    return [&, items] {
      for (int round = 0; round < 2; ++round)
        ParallelFor(items, [&](size_t i) { EXPECT_TRUE(SameBits(ThroughKernels(packed, i % 2), alone[i % 2])); });
    };
  };
  AtOnce({batch(1), batch(1), batch(2), batch(3)});
}

Tensor RowsFrom(const Vectors& vectors, size_t first, size_t count) {
  const Tensor rows(DataType::kFloat32, {static_cast<int64_t>(count), static_cast<int64_t>(vectors.dimensions)});
  std::copy(vectors.Row(first), vectors.Row(first + count), rows.floats());
  return rows;
}

TEST(CallersTest, AnIndexGrowsAndIsLinkedAndSavedWhileItIsSearched) {
  SetThreadCount(3);
  const Floats values = Clustered(330, 24, 1, 0.7f);
  const Vectors all = ViewOf(values, 24);
  MemoryIndex index(24, 0);
  index.Add(RowsFrom(all, 0, 130));
  std::atomic<size_t> next{130};
  const auto add = [&] {
    for (size_t first; (first = next.fetch_add(25)) < all.count;) index.Add(RowsFrom(all, first, 25));
  };
  const auto search = [&](size_t queries, size_t effort) {
    return [&, queries, effort] {
      for (int round = 0; round < 3; ++round) {
        const std::vector<Matches> found = index.Search(RowsFrom(all, 0, queries), 1, effort);
        for (size_t row = 0; row < queries; ++row) EXPECT_EQ(found[row].at(0).row, row);
      }
    };
  };
  const auto link = [&] {
    index.BuildGraph();
    const Tensor saved = index.SaveGraph();
    try {
      index.LoadGraph(saved);
    } catch (const std::invalid_argument& error) {
      EXPECT_STREQ(error.what(), "The graph was built for another number of vectors.");
    }
    EXPECT_NEAR(index.Rows({129}).floats()[5], all.Row(129)[5], 1e-6);
  };
  // 130 queries at once make an exact search build its sieve.
  AtOnce({add, add, search(130, 0), search(10, 128), link});
  for (const Matches& found : index.Search(RowsFrom(all, 0, all.count), 1, 128))
    EXPECT_NEAR(found.at(0).score, 1, 1e-5);
  EXPECT_EQ(index.Search(RowsFrom(all, 0, 1), 1000, 0)[0].size(), all.count);
}

}  // namespace
}  // namespace ragproof

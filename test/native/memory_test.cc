#include "base/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>

#include "base/budget.h"
#include "base/tensor.h"
#include "index/memory_index.h"
#include "kernels/filters.h"
#include "samples.h"

namespace ragproof {
namespace {

Reservation LeaveOnly(size_t bytes) { return Reserve(MemoryLimit() - BytesCharged() - bytes, 1); }

TEST(MemoryTest, CountsEachBlockWhileItIsHeld) {
  const size_t before = BytesHeld();
  {
    const Tensor small(DataType::kFloat32, {5, 5}), large(DataType::kUint8, {3 << 20}), shared = small;
    const Buffer<double> buffer(10);
    Scratch scratch;
    scratch.Get<float>(1000);
    EXPECT_EQ(BytesHeld(), before + 100 + (3 << 20) + 80);
  }
  EXPECT_EQ(BytesHeld(), before);
}

TEST(MemoryTest, RefusesTheFirstBytePastTheLimitAndSizesThatOverflow) {
  Scratch scratch;
  EXPECT_THROW(scratch.Get<float>(size_t{1} << 62), std::runtime_error);
  const Reservation rest = LeaveOnly(100);
  EXPECT_THROW(Allocate(101), std::runtime_error);
  EXPECT_THROW(Buffer<float>(26), std::runtime_error);
  EXPECT_THROW(scratch.Get<float>(26), std::runtime_error);
  EXPECT_NE(scratch.Get<float>(25), nullptr);
}

TEST(MemoryTest, KeepsSmallScratchBetweenCallsAndFreesLarge) {
  Scratch small, first, second;
  const float* kept = small.Get<float>(1000);
  const size_t before = BytesCharged();
  first.Get<uint8_t>(40 << 20);
  second.Get<uint8_t>(40 << 20);
  first.Get<uint8_t>(41 << 20);
  Scratch().Get<uint8_t>(40 << 20);
  Scratch::ReleaseLarge();
  EXPECT_EQ(BytesCharged(), before);
  EXPECT_EQ(small.Get<float>(1000), kept);
}

TEST(MemoryTest, ALargeBlockThatIsUsedAgainHasOneOwner) {
  constexpr size_t kBytes = (33 << 20) + 5;
  for (uint8_t round = 0; round < 3; ++round) {
    const Tensor first(DataType::kUint8, {kBytes}),
        second(DataType::kUint8, {static_cast<int64_t>(kBytes + round / 2)});
    std::fill_n(first.levels(), kBytes, round);
    std::fill_n(second.levels(), kBytes, 200);
    EXPECT_EQ(std::count(first.levels(), first.levels() + kBytes, round), static_cast<ptrdiff_t>(kBytes));
  }
}

TEST(MemoryTest, AKernelsOwnBuffersCount) {
  const Levels pixel(3);
  Levels out(3 * 1000);
  const Reservation rest = LeaveOnly(out.size());
  EXPECT_THROW(Fit(pixel.data(), {1, 1}, Filter::kBox, {{1000, 1}, {1000, 1}, 0, 0}, out.data()), std::runtime_error);
}

TEST(MemoryTest, AnIndexThatRanOutOfRoomStillAnswers) {
  const Floats values = RandomFloats(100 * 4, 1);
  const Tensor vectors(DataType::kFloat32, {100, 4});
  std::copy(values.begin(), values.end(), vectors.floats());
  MemoryIndex index(4, 200);
  index.Add(vectors);
  index.BuildGraph();
  {
    const Reservation rest = LeaveOnly(5000);
    EXPECT_THROW(index.Add(vectors), std::runtime_error);
    EXPECT_THROW(index.Search(vectors, 100, 0), std::runtime_error);
  }
  const std::vector<Matches> found = index.Search(vectors, 1000, 16);
  EXPECT_EQ(found[7].size(), 100u);
  EXPECT_EQ(found[7][0].row, 7u);
}

}  // namespace
}  // namespace ragproof

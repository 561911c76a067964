#include "base/parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

namespace ragproof {
namespace {

class ParallelTest : public testing::TestWithParam<size_t> {
  void SetUp() override { SetThreadCount(GetParam()); }
};
INSTANTIATE_TEST_SUITE_P(Threads, ParallelTest, testing::Values(1, 3, 8));

std::vector<int> NestedVisits() {
  std::vector<int> visits(5 * 7 * 11);
  ParallelFor(5, [&](size_t i) {
    ParallelFor(7, [&](size_t j) { ParallelFor(11, [&](size_t k) { ++visits[(i * 7 + j) * 11 + k]; }); });
  });
  return visits;
}

TEST_P(ParallelTest, VisitsEachIndexOnce) {
  for (size_t count : {0, 1, 2, 1000}) {
    std::vector<int> visits(count);
    ParallelFor(count, [&](size_t index) { ++visits.at(index); });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
  }
}

TEST_P(ParallelTest, CutsRunsByTheGrainAlone) {
  std::vector<size_t> ends(3);
  ParallelRuns(25, 10, [&](size_t begin, size_t end) { ends.at(begin / 10) = end; });
  EXPECT_EQ(ends, (std::vector<size_t>{10, 20, 25}));
}

TEST_P(ParallelTest, NestsForSeveralCallersAtOnce) {
  std::vector<int> theirs;
  std::thread other([&] { theirs = NestedVisits(); });
  const std::vector<int> ours = NestedVisits();
  other.join();
  EXPECT_EQ(ours, std::vector<int>(385, 1));
  EXPECT_EQ(theirs, ours);
}

// Kernels keep scratch memory for each thread, and hold it across their inner loops.
TEST_P(ParallelTest, NeverStartsAnOuterIndexInsideAnother) {
  static thread_local bool inside = false;
  std::atomic<int> reentered{0};
  ParallelFor(40, [&](size_t) {
    reentered += inside;
    inside = true;
    ParallelFor(8, [](size_t) { std::this_thread::yield(); });
    inside = false;
  });
  EXPECT_EQ(reentered, 0);
}

TEST_P(ParallelTest, RethrowsFromANestedLoopOnceAllHaveStoppedAndCarriesOn) {
  std::atomic<int> running{0};
  const auto outer = [&](size_t i) {
    ParallelFor(9, [&](size_t j) {
      if (i >= 2 && j == 4) throw std::out_of_range("refused");
      ++running;
      std::this_thread::yield();
      --running;
    });
  };
  EXPECT_THROW(ParallelFor(6, outer), std::out_of_range);
  EXPECT_EQ(running, 0);
  EXPECT_EQ(NestedVisits(), std::vector<int>(385, 1));
}

TEST_P(ParallelTest, RefusesAThreadCountOutOfRange) {
  EXPECT_THROW(SetThreadCount(0), std::invalid_argument);
  EXPECT_THROW(SetThreadCount(1025), std::invalid_argument);
  EXPECT_EQ(ThreadCount(), GetParam());
}

}  // namespace
}  // namespace ragproof

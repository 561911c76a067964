#include <algorithm>

#include "each_isa.h"
#include "index/exact.h"
#include "matches.h"

namespace ragproof {
namespace {

Matches PlainNearest(const Vectors& vectors, const float* query, Norm norm) {
  Matches all;
  for (uint32_t row = 0; row < vectors.count; ++row) {
    const double power = norm == Norm::kL1 ? 1 : 2;
    double sum = 0;
    for (size_t i = 0; i < vectors.dimensions; ++i)
      sum += std::pow(std::abs(double{vectors.Row(row)[i]} - query[i]), power);
    all.push_back({row, static_cast<float>(-std::pow(sum, 1 / power))});
  }
  std::stable_sort(all.begin(), all.end(), [](Match a, Match b) { return a.score > b.score; });
  return all;
}

TEST(NearestTest, MatchesTheReference) {
  const size_t shapes[][3] = {{1, 5, 1}, {7, 16, 10}, {40, 131, 40}, {900, 37, 10}};
  for (Norm norm : {Norm::kL1, Norm::kL2}) {
    for (const auto& shape : shapes) {
      const size_t count = shape[0], width = shape[1], k = shape[2], found = std::min(k, count);
      const Floats values = RandomFloats(count * width, 1, 3), asked = RandomFloats(3 * width, 2);
      const Vectors vectors = ViewOf(values, width), queries = ViewOf(asked, width);
      const Matches actual = OnAnyThreads([&] { return Joined(ScanNearest(vectors, queries, k, norm)); });
      ASSERT_EQ(actual.size(), queries.count * found);
      for (size_t query = 0; query < queries.count; ++query) {
        const Matches expected = PlainNearest(vectors, queries.Row(query), norm);
        for (size_t rank = 0; rank < found; ++rank) {
          EXPECT_EQ(actual[query * found + rank].row, expected[rank].row) << count << " vectors, rank " << rank;
          EXPECT_NEAR(actual[query * found + rank].score, expected[rank].score, -1e-6 * expected[rank].score);
        }
      }
    }
  }
}

TEST(NearestTest, EqualDistancesGoByRow) {
  const Floats values(900 * 4, 2), query(4, 1);
  const auto run = [&] { return Joined(ScanNearest(ViewOf(values, 4), ViewOf(query, 4), 3, Norm::kL2)); };
  EXPECT_TRUE(SameBits(OnAnyThreads(run), Matches{{0, -2}, {1, -2}, {2, -2}}));
}

TEST(NearestTest, SortsEachRowApart) {
  constexpr size_t kWidth = 37;
  const Floats values = RandomFloats(200 * kWidth, 1);
  const Floats sorted = OnAnyThreads([&] {
    Floats out = Unwritten(values.size());
    SortRows(ViewOf(values, kWidth), out.data());
    return out;
  });
  for (size_t at = 0; at < values.size(); at += kWidth) {
    const float* row = &sorted[at];
    EXPECT_TRUE(std::is_sorted(row, row + kWidth) && std::is_permutation(row, row + kWidth, &values[at]));
  }
}

TEST(NearestTest, RefusesWhatIsNotFinite) {
  const Floats sound{1, 2}, broken{1, NAN};
  Floats out(2);
  EXPECT_ANY_THROW(ScanNearest(ViewOf(sound, 2), ViewOf(broken, 2), 1, Norm::kL1));
  EXPECT_ANY_THROW(SortRows(ViewOf(broken, 2), out.data()));
}

}  // namespace
}  // namespace ragproof

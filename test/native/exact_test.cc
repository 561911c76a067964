#include "index/exact.h"

#include "each_isa.h"
#include "matches.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(ExactTest);

TEST_P(ExactTest, ScanMatchesTheReference) {
  const size_t shapes[][3] = {{1, 5, 1}, {7, 3, 10}, {130, 131, 130}, {2101, 37, 10}};
  for (const auto& shape : shapes) {
    const size_t count = shape[0], width = shape[1], k = shape[2], found = std::min(k, count);
    const Floats values = UnitRows(RandomFloats(count * width, 1), width);
    const Floats asked = UnitRows(RandomFloats(3 * width, 2), width);
    const Vectors vectors = ViewOf(values, width), queries = ViewOf(asked, width);
    const Matches actual = OnAnyThreads([&] { return Joined(ScanTopK(vectors, queries, k)); });
    ASSERT_EQ(actual.size(), queries.count * found);
    for (size_t query = 0; query < queries.count; ++query) {
      const Matches expected = reference::ScanTopK(vectors, queries.Row(query), k);
      for (size_t rank = 0; rank < found; ++rank) {
        EXPECT_EQ(actual[query * found + rank].row, expected[rank].row) << count << " vectors, rank " << rank;
        EXPECT_NEAR(actual[query * found + rank].score, expected[rank].score, 1e-6);
      }
    }
  }
}

TEST_P(ExactTest, EqualScoresGoByRow) {
  const Floats values(2500 * 4, 0.5f);
  const Matches actual = OnAnyThreads([&] { return Joined(ScanTopK(ViewOf(values, 4), {values.data(), 1, 4}, 3)); });
  EXPECT_TRUE(SameBits(actual, Matches{{0, 1}, {1, 1}, {2, 1}}));
}

// The last `asked` vectors of `values` are the queries.
void ExpectSieveEqualsScan(const Floats& values, size_t width, size_t asked = 7) {
  const Vectors vectors{values.data(), values.size() / width - asked, width};
  const Vectors queries{vectors.Row(vectors.count), asked, width};
  const Sieve sieve(vectors);
  for (size_t k : {1, 25}) {
    const Matches actual = OnAnyThreads([&] { return Joined(sieve.TopMatches(vectors, queries, k)); });
    EXPECT_TRUE(SameBits(actual, Joined(ScanTopK(vectors, queries, k)))) << width << " dimensions, top " << k;
  }
}

TEST_P(ExactTest, SieveEqualsScanOnRandomVectors) {
  const size_t shapes[][2] = {{8, 1}, {20, 3}, {2110, 37}, {300, 128}, {150, 250}};
  for (const auto& [count, width] : shapes)
    ExpectSieveEqualsScan(UnitRows(RandomFloats(count * width, 1), width), width);
}

// The threads share out the rounding of this many queries, and then the few panels.
TEST_P(ExactTest, SieveEqualsScanOnManyQueries) {
  ExpectSieveEqualsScan(UnitRows(RandomFloats(400 * 37, 1), 37), 37, 101);
}

// Neighbours here differ by far less than int8 can tell.
TEST_P(ExactTest, SieveEqualsScanOnClusters) {
  for (float spread : {0.1f, 0.003f}) ExpectSieveEqualsScan(Clustered(900, 70, 1, spread), 70);
}

TEST_P(ExactTest, SieveEqualsScanWhenAFewDimensionsDominate) {
  Floats values = RandomFloats(900 * 70, 1);
  for (size_t at = 0; at < values.size(); at += 70) {
    values[at + 3] += 60;
    values[at + 66] *= 25;
  }
  ExpectSieveEqualsScan(UnitRows(values, 70), 70);
}

TEST_P(ExactTest, SieveEqualsScanOnDuplicates) { ExpectSieveEqualsScan(Clustered(2110, 20, 1, 0), 20); }

}  // namespace
}  // namespace ragproof

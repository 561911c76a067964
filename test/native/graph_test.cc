#include "index/graph.h"

#include <stdexcept>

#include "each_isa.h"
#include "index/exact.h"
#include "matches.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(GraphTest);

Levels BytesOf(const Graph& graph) {
  const Tensor saved = graph.Save();
  return Levels(saved.levels(), saved.levels() + saved.size());
}

struct Corpus {
  Floats values = Clustered(400, 40, 1, 0.7f), asked = Clustered(20, 40, 2, 0.7f);
  Vectors all = ViewOf(values, 40), queries = ViewOf(asked, 40);

  Vectors First(size_t count) const { return {all.values, count, all.dimensions}; }

  Matches Search(Graph& graph, const Vectors& vectors) const {
    return OnAnyThreads([&] { return Joined(graph.TopMatches(vectors, queries, 10, 32)); });
  }

  // The share of the exact top 10 that the graph finds, with the exact score.
  double Recall(Graph& graph, const Vectors& vectors) const {
    const Matches found = Search(graph, vectors), exact = Joined(ScanTopK(vectors, queries, 10));
    double hits = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      const Match* best = &exact.at(i - i % 10);
      hits += std::any_of(best, best + 10, [&](Match m) { return m.row == found[i].row && m.score == found[i].score; });
    }
    return hits / static_cast<double>(exact.size());
  }
};

TEST_P(GraphTest, FindsTheExactMatchesAsItGrows) {
  const Corpus corpus;
  Graph graph;
  for (size_t count : {11, 150, 151, 400}) {
    graph.Extend(corpus.First(count), count);
    EXPECT_GE(corpus.Recall(graph, corpus.First(count)), 0.95) << count << " vectors";
  }
}

TEST_P(GraphTest, AnswersTheSameOnceLoadedAndCanStillGrow) {
  const Corpus corpus;
  const Vectors part = corpus.First(200);
  Graph built, loaded;
  built.Extend(part, part.count);
  const Levels bytes = BytesOf(built);
  loaded.Load(bytes.data(), bytes.size(), part);
  EXPECT_TRUE(SameBits(corpus.Search(loaded, part), corpus.Search(built, part)));
  EXPECT_TRUE(SameBits(BytesOf(loaded), bytes));
  loaded.Extend(corpus.all, 400);
  EXPECT_GE(corpus.Recall(loaded, corpus.all), 0.95);
}

TEST_P(GraphTest, RefusesBytesThatAreCutShortOrMadeForOtherVectors) {
  const Corpus corpus;
  Graph built;
  built.Extend(corpus.First(30), 30);
  const Levels bytes = BytesOf(built);
  EXPECT_THROW(Graph().Load(bytes.data(), bytes.size(), corpus.First(31)), std::invalid_argument);
  for (size_t size : {size_t{0}, size_t{50}, bytes.size() / 2, bytes.size() - 1}) {
    EXPECT_THROW(Graph().Load(bytes.data(), size, corpus.First(30)), std::invalid_argument) << size << " bytes";
  }
}

// Most changes are refused. The rest name other members, or fall among unused slots, and must be safe to follow.
TEST(SavedGraphTest, RefusesOrSurvivesAnyChangedByte) {
  SetThreadCount(1);
  const Corpus corpus;
  const Vectors part = corpus.First(40);
  Graph built;
  built.Extend(part, part.count);
  const Levels sound = BytesOf(built);
  ASSERT_GT(sound[24], 0) << "the graph has no upper level";
  int refused = 0, followed = 0;
  // Every byte of the header, the levels and the first member, and a sample of the rest.
  for (size_t at = 0; at < sound.size(); at += at < 200 ? 1 : 53) {
    for (uint8_t flip : {1, 128}) {
      Levels bytes = sound;
      bytes[at] ^= flip;
      Graph loaded;
      try {
        loaded.Load(bytes.data(), bytes.size(), part);
      } catch (const std::invalid_argument&) {
        ++refused;
        continue;
      }
      ++followed;
      EXPECT_TRUE(at == 32 || at >= 40 + 2 * part.count) << "byte " << at << " of the header or the levels was taken";
      loaded.Extend(corpus.First(41), 41);
      for (Match match : Joined(loaded.TopMatches(corpus.First(41), corpus.First(1), 5, 8))) EXPECT_LT(match.row, 41u);
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_GT(followed, 0);
}

}  // namespace
}  // namespace ragproof

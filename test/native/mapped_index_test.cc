#include "index/mapped_index.h"

#include <filesystem>
#include <fstream>
#include <random>

#include "each_isa.h"
#include "index/memory_index.h"
#include "matches.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(MappedIndexTest);

class ScratchFile {
 public:
  ScratchFile(const void* bytes, size_t size) {
    std::ofstream(path, std::ios::binary).write(static_cast<const char*>(bytes), static_cast<std::streamsize>(size));
  }
  explicit ScratchFile(const Tensor& bytes) : ScratchFile(bytes.levels(), bytes.size()) {}
  ~ScratchFile() { std::filesystem::remove(path); }

  const std::string path = testing::TempDir() + "ragproof-mapped-" + std::to_string(std::random_device()());
};

// Its rows have many lengths.
struct StoredCorpus {
  static constexpr size_t kWidth = 24;

  static Tensor RandomRows(size_t count, unsigned seed) {
    const Tensor rows(DataType::kFloat32, {static_cast<int64_t>(count), int64_t{kWidth}});
    const Floats values = RandomFloats(count * kWidth, seed);
    for (size_t i = 0; i < values.size(); ++i) rows.floats()[i] = values[i] * static_cast<float>(1 + i / kWidth % 7);
    return rows;
  }

  explicit StoredCorpus(size_t size) : count(size) { held.Add(rows); }

  const size_t count;
  const Tensor rows = RandomRows(count, 1), queries = RandomRows(20, 2);
  const ScratchFile file{rows.floats(), rows.size() * sizeof(float)};
  MappedIndex mapped{file.path, count, kWidth};
  MemoryIndex held{kWidth, count};
};

TEST(MappedScanTest, EqualsASearchInMemoryAcrossBlocks) {
  StoredCorpus corpus(8200);
  for (const Tensor& queries : {StoredCorpus::RandomRows(2, 3), corpus.queries}) {
    EXPECT_TRUE(SameBits(Joined(corpus.mapped.Search(queries, 12, 0)), Joined(corpus.held.Search(queries, 12, 0))));
  }
  EXPECT_THROW(MappedIndex(corpus.file.path, 8201, StoredCorpus::kWidth), std::runtime_error);
  EXPECT_THROW(MappedFile{testing::TempDir()}, std::runtime_error);
}

TEST_P(MappedIndexTest, WalksAGraphThatWasLinkedInTwoSittings) {
  StoredCorpus corpus(260);
  MappedIndex first(corpus.file.path, corpus.count, StoredCorpus::kWidth);
  first.Link(100, {8, 32});
  corpus.mapped.LoadGraph(first.SaveGraph());
  corpus.mapped.Link(corpus.count, {8, 32});
  const ScratchFile links(corpus.mapped.SaveGraph()), codes(corpus.mapped.SaveCodes(0, corpus.count));
  corpus.mapped.MapGraph(links.path, codes.path);
  const Matches found = OnAnyThreads([&] { return Joined(corpus.mapped.Search(corpus.queries, 3, 128)); });
  EXPECT_TRUE(SameBits(found, Joined(corpus.held.Search(corpus.queries, 3, 0))));
  EXPECT_EQ(corpus.mapped.Recalls({0, 50, 259}, 3, {200, 400}, 1), std::vector{1.0});
}

TEST(MappedGraphTest, RefusesOrSurvivesAnyChangedByte) {
  SetThreadCount(1);
  StoredCorpus corpus(128);
  corpus.mapped.Link(corpus.count, {4, 16});
  const Tensor sound = corpus.mapped.SaveGraph(), query = StoredCorpus::RandomRows(1, 3);
  const ScratchFile codes(corpus.mapped.SaveCodes(0, corpus.count));
  int refused = 0, followed = 0;
  for (size_t at = 0; at < sound.size(); at += at < 48 ? 1 : 37) {
    for (uint8_t flip : {1, 128}) {
      const Tensor bytes = sound.Copy();
      bytes.levels()[at] ^= flip;
      const ScratchFile links(bytes);
      try {
        corpus.mapped.MapGraph(links.path, codes.path);
        EXPECT_LT(Joined(corpus.mapped.Search(query, 1, 128)).at(0).row, corpus.count);
        ++followed;
      } catch (const std::runtime_error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(followed, 0);
}

}  // namespace
}  // namespace ragproof

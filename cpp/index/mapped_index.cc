#include "index/mapped_index.h"

#include <numeric>
#include <optional>

#include "base/check.h"
#include "base/parallel.h"
#include "index/exact.h"

namespace ragproof {
namespace {

// An exact search brings this many rows at a time to unit length.
constexpr size_t kBlock = 8192;

}  // namespace

MappedIndex::MappedIndex(const std::string& path, size_t count, size_t dimensions)
    : VectorIndex(dimensions), file_(path), vectors_{reinterpret_cast<const float*>(file_.bytes()), count, dimensions} {
  Require(count < INT32_MAX && dimensions <= INT32_MAX, "Expected fewer vectors or dimensions.");
  if (file_.size() != count * dimensions * sizeof(float)) file_.Fail("this file holds another number of vectors.");
}

std::unique_lock<std::mutex> MappedIndex::Begin() {
  std::unique_lock lock(mutex_);
  file_.CheckUnchanged();
  if (graph_) graph_->CheckUnchanged();
  return lock;
}

void MappedIndex::Link(size_t end, Linking linking) {
  const auto turn = Begin();
  Require(end <= vectors_.count, "Expected a row that the index holds.");
  // A graph that fails is dropped, since it may then lack rows.
  auto graph = growing_ ? std::move(growing_) : std::make_unique<Graph>(Lengths::kAny, linking.connectivity);
  graph->Extend(vectors_, end, linking.effort);
  growing_ = std::move(graph);
  file_.DropPages();
}

Tensor MappedIndex::SaveGraph() {
  const auto turn = Begin();
  Require(growing_ != nullptr, "The index has no graph to save.");
  return growing_->Save();
}

void MappedIndex::LoadGraph(const Tensor& bytes) {
  const auto turn = Begin();
  const Tensor copy = bytes.Copy();
  const size_t members = ReadGraphHeader(copy.levels(), copy.size()).members;
  auto graph = std::make_unique<Graph>(Lengths::kAny);
  graph->Load(copy.levels(), copy.size(), {vectors_.values, std::min(members, vectors_.count), dimensions_});
  growing_ = std::move(graph);
  file_.DropPages();
}

Tensor MappedIndex::SaveCodes(size_t begin, size_t end) {
  const auto turn = Begin();
  Require(growing_ != nullptr, "The index has no graph to save.");
  return growing_->SaveCodes(begin, end);
}

void MappedIndex::MapGraph(const std::string& links, const std::string& codes) {
  const auto turn = Begin();
  graph_ = std::make_unique<MappedGraph>(links, codes, vectors_.count, dimensions_);
  growing_.reset();
}

std::vector<Matches> MappedIndex::Scan(const Vectors& queries, size_t k) const {
  std::vector<TopK> best(queries.count, TopK(k));
  const Tensor unit = Matrix(std::min(kBlock, vectors_.count));
  for (size_t start = 0; start < vectors_.count; start += kBlock) {
    const Vectors block{unit.floats(), std::min(kBlock, vectors_.count - start), dimensions_};
    Normalize({vectors_.Row(start), block.count, dimensions_}, unit.floats());
    std::optional<Sieve> sieve;
    if (queries.count > kScansBeforeSieve) sieve.emplace(block);
    for (size_t query = 0; query < queries.count;) {
      const Vectors part{queries.Row(query), std::min(kQueriesAtOnce, queries.count - query), dimensions_};
      for (const Matches& found : sieve ? sieve->TopMatches(block, part, k) : ScanTopK(block, part, k)) {
        for (Match match : found) best[query].Offer({static_cast<uint32_t>(start + match.row), match.score});
        ++query;
      }
    }
  }
  std::vector<Matches> matches;
  for (const TopK& found : best) matches.push_back(found.Sorted());
  return matches;
}

Matches MappedIndex::Walk(const float* query, size_t k, size_t effort, uint32_t without) const {
  std::vector<float> unit(dimensions_);
  TopK best(k);
  for (uint32_t row : graph_->Candidates(query, CandidatesFor(k), effort, without)) {
    Normalize({vectors_.Row(row), 1, dimensions_}, unit.data());
    best.Offer({row, ActiveIsa().dot(unit.data(), query, dimensions_)});
  }
  return best.Sorted();
}

std::vector<Matches> MappedIndex::Search(const Tensor& queries, size_t k, size_t effort) {
  const auto turn = Begin();
  k = std::min(k, vectors_.count);
  const Vectors given = RowsOf(queries);
  const Reservation room = RoomForMatches(given.count, k);
  const Tensor unit = Matrix(given.count);
  Normalize(given, unit.floats());
  const Vectors asked = RowsOf(unit);
  std::vector<Matches> matches(asked.count);
  if (k == 0 || asked.count == 0) return matches;
  if (!graph_ || effort == 0 || !WalkPays(k, vectors_.count)) return Scan(asked, k);
  ParallelFor(asked.count,
              [&](size_t query) { matches[query] = Walk(asked.Row(query), k, effort, MappedGraph::kNoRow); });
  return matches;
}

Tensor MappedIndex::Copy(const std::vector<size_t>& rows) const {
  const Tensor out = Matrix(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    Require(rows[i] < vectors_.count, "Expected a row that the index holds.");
    std::copy_n(vectors_.Row(rows[i]), dimensions_, out.floats() + i * dimensions_);
  }
  return out;
}

Tensor MappedIndex::Rows(const std::vector<size_t>& rows) {
  const auto turn = Begin();
  return Copy(rows);
}

std::vector<double> MappedIndex::Recalls(const std::vector<size_t>& rows, size_t k, const std::vector<size_t>& efforts,
                                         double enough) {
  const auto turn = Begin();
  Require(graph_ != nullptr, "The index has no mapped graph.");
  Require(!rows.empty() && k > 0 && k < vectors_.count, "Expected some rows, and a k between 0 and the count.");
  const Reservation room = RoomForMatches(rows.size(), k + 1);
  const Tensor given = Copy(rows), unit = Matrix(rows.size());
  Normalize(RowsOf(given), unit.floats());
  const Vectors asked = RowsOf(unit);
  // One more, since each row finds itself.
  const std::vector<Matches> truth = Scan(asked, k + 1);
  std::vector<double> recalls;
  for (size_t effort : efforts) {
    std::vector<size_t> found(rows.size());
    ParallelFor(rows.size(), [&](size_t query) {
      // By score, so that one of several equal vectors is as good as another.
      for (Match match : Walk(asked.Row(query), k, effort, static_cast<uint32_t>(rows[query])))
        found[query] += match.score >= truth[query].back().score;
    });
    recalls.push_back(std::accumulate(found.begin(), found.end(), 0.0) / static_cast<double>(k * rows.size()));
    if (recalls.back() >= enough) break;
  }
  return recalls;
}

}  // namespace ragproof

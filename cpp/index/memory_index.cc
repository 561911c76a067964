#include "index/memory_index.h"

#include "base/check.h"

namespace ragproof {
namespace {

// On vectors that fit in the cache, a sieve pays only for many queries at once.
constexpr size_t kLeastForSieve = 4096, kManyQueries = 128;

}  // namespace

MemoryIndex::MemoryIndex(size_t dimensions, size_t capacity)
    : VectorIndex(dimensions), storage_(Matrix(std::max<size_t>(capacity, 1))) {}

void MemoryIndex::Add(const Tensor& vectors) {
  std::lock_guard lock(mutex_);
  const size_t total = count_ + RowsOf(vectors).count;
  Require(total < INT32_MAX, "The index is full.");
  if (total * dimensions_ > storage_.size()) {
    const Tensor larger = Matrix(std::max(total, 2 * count_));
    std::copy_n(storage_.floats(), count_ * dimensions_, larger.floats());
    storage_ = larger;
  }
  const Buffer<float> lengths = Normalize(RowsOf(vectors), storage_.floats() + count_ * dimensions_);
  lengths_.resize(total);
  std::copy(lengths.begin(), lengths.end(), lengths_.data() + count_);
  if (graph_) ExtendGraph(total);
  count_ = total;
  sieve_.reset();
  mirror_.reset();
  scans_ = 0;
}

void MemoryIndex::ExtendGraph(size_t count) {
  auto graph = graph_ ? std::move(graph_) : std::make_unique<Graph>();
  graph->Extend({storage_.floats(), count, dimensions_}, count);
  graph_ = std::move(graph);
}

void MemoryIndex::BuildGraph() {
  std::lock_guard lock(mutex_);
  ExtendGraph(count_);
}

void MemoryIndex::SearchOn(std::shared_ptr<cuda::Device> device) {
  std::lock_guard lock(mutex_);
  if (device != device_) mirror_.reset();
  device_ = std::move(device);
}

Tensor MemoryIndex::SaveGraph() {
  std::lock_guard lock(mutex_);
  Require(graph_ != nullptr, "The index has no graph to save.");
  return graph_->Save();
}

void MemoryIndex::LoadGraph(const Tensor& bytes) {
  std::lock_guard lock(mutex_);
  auto graph = std::make_unique<Graph>();
  graph->Load(bytes.Copy().levels(), bytes.size(), View());
  graph_ = std::move(graph);
}

std::vector<Matches> MemoryIndex::Search(const Tensor& queries, size_t k, size_t effort) {
  std::lock_guard lock(mutex_);
  k = std::min(k, count_);
  const Reservation room = RoomForMatches(RowsOf(queries).count, k);
  const Tensor unit = Matrix(RowsOf(queries).count);
  Normalize(RowsOf(queries), unit.floats());
  const Vectors asked = RowsOf(unit);
  if (k == 0) return std::vector<Matches>(asked.count);
  if (graph_ && effort > 0 && WalkPays(k, count_)) return graph_->TopMatches(View(), asked, k, effort);
  if (device_ && !mirror_ && !cuda::Mirror::Fits(device_, View())) device_ = nullptr;
  if (device_ && cuda::Mirror::Serves(k)) {
    if (!mirror_) mirror_.emplace(device_, View());
    return mirror_->TopMatches(View(), asked, k);
  }

  scans_ += asked.count;
  const bool pays = count_ >= kLeastForSieve || (count_ > 0 && asked.count >= kManyQueries);
  if (!sieve_ && scans_ > kScansBeforeSieve && pays) sieve_.emplace(View());
  std::vector<Matches> matches;
  for (size_t first = 0; first < asked.count; first += kQueriesAtOnce) {
    const Vectors part{asked.Row(first), std::min(kQueriesAtOnce, asked.count - first), dimensions_};
    for (Matches& found : sieve_ ? sieve_->TopMatches(View(), part, k) : ScanTopK(View(), part, k)) {
      matches.push_back(std::move(found));
    }
  }
  return matches;
}

Tensor MemoryIndex::Rows(const std::vector<size_t>& rows) {
  std::lock_guard lock(mutex_);
  const Tensor out = Matrix(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    Require(rows[i] < count_, "Expected a row that the index holds.");
    std::transform(View().Row(rows[i]), View().Row(rows[i] + 1), out.floats() + i * dimensions_,
                   [length = lengths_[rows[i]]](float value) { return value * length; });
  }
  return out;
}

}  // namespace ragproof

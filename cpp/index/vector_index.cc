#include "index/vector_index.h"

#include <cmath>

#include "base/check.h"
#include "base/parallel.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// A sieve costs about as much as this many scans. On vectors that fit in the cache, it pays only for many queries at
// once.
constexpr size_t kScansBeforeSieve = 16, kLeastForSieve = 4096, kManyQueries = 128;
constexpr size_t kQueriesAtOnce = 384;

Tensor Matrix(size_t rows, size_t columns) {
  return Tensor(DataType::kFloat32, {static_cast<int64_t>(rows), static_cast<int64_t>(columns)});
}

}  // namespace

VectorIndex::VectorIndex(size_t dimensions, size_t capacity)
    : dimensions_(dimensions), storage_(Matrix(std::max<size_t>(capacity, 1), dimensions)) {}

size_t VectorIndex::CountOf(const Tensor& vectors) const {
  Require(vectors.shape().size() == 2 && static_cast<size_t>(vectors.shape()[1]) == dimensions_,
          "Expected vectors with as many dimensions as the index.");
  return static_cast<size_t>(vectors.shape()[0]);
}

Buffer<float> VectorIndex::Normalize(const Tensor& vectors, float* out) const {
  const Isa& isa = ActiveIsa();
  const float* values = vectors.floats();
  Buffer<float> lengths(CountOf(vectors));
  ParallelRuns(lengths.size(), 256, [&](size_t begin, size_t end) {
    // The copy is what is checked, since the tensor may change meanwhile.
    std::copy(values + begin * dimensions_, values + end * dimensions_, out + begin * dimensions_);
    for (size_t at = begin * dimensions_; at < end * dimensions_; at += dimensions_) {
      const float length = std::sqrt(isa.dot(out + at, out + at, dimensions_));
      Require(std::isfinite(length) && length > 0, "Expected vectors that are finite and not zero.");
      lengths[at / dimensions_] = length;
      for (size_t i = at; i < at + dimensions_; ++i) out[i] /= length;
    }
  });
  return lengths;
}

void VectorIndex::Add(const Tensor& vectors) {
  std::lock_guard lock(mutex_);
  const size_t total = count_ + CountOf(vectors);
  Require(total < INT32_MAX, "The index is full.");
  if (total * dimensions_ > storage_.size()) {
    const Tensor larger = Matrix(std::max(total, 2 * count_), dimensions_);
    std::copy_n(storage_.floats(), count_ * dimensions_, larger.floats());
    storage_ = larger;
  }
  const Buffer<float> lengths = Normalize(vectors, storage_.floats() + count_ * dimensions_);
  lengths_.resize(total);
  std::copy(lengths.begin(), lengths.end(), lengths_.data() + count_);
  if (graph_) ExtendGraph(total);
  count_ = total;
  sieve_.reset();
  scans_ = 0;
}

void VectorIndex::ExtendGraph(size_t count) {
  auto graph = graph_ ? std::move(graph_) : std::make_unique<Graph>();
  graph->Extend({storage_.floats(), count, dimensions_});
  graph_ = std::move(graph);
}

void VectorIndex::BuildGraph() {
  std::lock_guard lock(mutex_);
  ExtendGraph(count_);
}

Tensor VectorIndex::SaveGraph() {
  std::lock_guard lock(mutex_);
  Require(graph_ != nullptr, "The index has no graph to save.");
  const std::vector<uint8_t> bytes = graph_->Save();
  const Tensor saved(DataType::kUint8, {static_cast<int64_t>(bytes.size())});
  std::copy(bytes.begin(), bytes.end(), saved.levels());
  return saved;
}

void VectorIndex::LoadGraph(const Tensor& bytes) {
  std::lock_guard lock(mutex_);
  auto graph = std::make_unique<Graph>();
  graph->Load(bytes.Copy().levels(), bytes.size(), View());
  graph_ = std::move(graph);
}

std::vector<Matches> VectorIndex::Search(const Tensor& queries, size_t k, size_t effort) {
  std::lock_guard lock(mutex_);
  k = std::min(k, count_);
  const Reservation room = RoomForMatches(CountOf(queries), k);
  const Tensor unit = Matrix(CountOf(queries), dimensions_);
  Normalize(queries, unit.floats());
  const Vectors asked{unit.floats(), CountOf(queries), dimensions_};
  if (k == 0) return std::vector<Matches>(asked.count);
  // A walk may not reach every vector, and one that wants a large share of them is slower than a scan.
  if (graph_ && effort > 0 && k < count_ / 64) return graph_->TopMatches(View(), asked, k, effort);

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

Tensor VectorIndex::Rows(const std::vector<size_t>& rows) {
  std::lock_guard lock(mutex_);
  const Tensor out = Matrix(rows.size(), dimensions_);
  for (size_t i = 0; i < rows.size(); ++i) {
    Require(rows[i] < count_, "Expected a row that the index holds.");
    std::transform(View().Row(rows[i]), View().Row(rows[i] + 1), out.floats() + i * dimensions_,
                   [length = lengths_[rows[i]]](float value) { return value * length; });
  }
  return out;
}

}  // namespace ragproof

#include "index/graph.h"

#include <atomic>
#include <cstring>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <usearch/index.hpp>

#include "base/budget.h"
#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "index/saved_graph.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

namespace us = unum::usearch;

// A member's key is its row. Its slot is its place in the order of insertion, which threads make differ from that.
using Links = us::index_gt<float, uint32_t, uint32_t>;

constexpr size_t kBuildEffort = 128;
// What USearch allocates for a member: about its lowest level's links.
constexpr size_t kBytesAMember = 320;

struct Code {
  const int8_t* values;
  float scale;
};

// The int8 copy of each member, by slot.
class Codes {
 public:
  void Reserve(size_t count, size_t dimensions) {
    if (count <= scales_.size()) return;
    dimensions_ = dimensions;
    width_ = RoundUp(dimensions, kChunk);
    std::mt19937 signs;
    factors_.resize(width_);
    std::generate(factors_.begin(), factors_.end(), [&] { return signs() & 1 ? 0.125f : -0.125f; });
    auto larger = Allocate(count * width_);
    if (block_) std::memcpy(larger.get(), block_.get(), scales_.size() * width_);
    block_ = larger;
    scales_.resize(count);
  }

  Code Encode(const float* vector, std::vector<int8_t>& out) const {
    std::vector<float> values(vector, vector + dimensions_);
    values.resize(width_);
    out.resize(width_);
    isa_.rotate(factors_.data(), width_, kChunk, values.data());
    const float scale = isa_.row_range(values.data(), width_).largest / 127;
    auto* bytes = reinterpret_cast<uint8_t*>(out.data());
    isa_.quantize(values.data(), width_, 1 / scale, kChunk, bytes);
    for (size_t i = 0; i < out.size(); ++i) bytes[i] ^= 0x80;
    return {out.data(), scale};
  }

  void Put(size_t slot, Code code) {
    std::memcpy(At(slot), code.values, width_);
    scales_[slot] = code.scale;
  }

  // USearch's metric: between a query and a member, or between two members.
  template <typename Member>
  float operator()(const Code& query, const Member& member) const {
    const size_t slot = get_slot(member);
    return 1 - static_cast<float>(isa_.dot_codes(query.values, At(slot), width_)) * query.scale * scales_[slot];
  }
  template <typename First, typename Second>
  float operator()(const First& first, const Second& second) const {
    return (*this)(Code{At(get_slot(first)), scales_[get_slot(first)]}, second);
  }

  auto Prefetcher() const {
    return [this](auto member, auto end) {
      for (; member != end; ++member) {
        usearch_prefetch_m(&scales_[get_slot(member)]);
        for (size_t i = 0; i < width_; i += 64) usearch_prefetch_m(At(get_slot(member)) + i);
      }
    };
  }

 private:
  int8_t* At(size_t slot) const { return static_cast<int8_t*>(block_.get()) + slot * width_; }

  const Isa& isa_ = ActiveIsa();
  size_t dimensions_ = 0, width_ = 0;
  std::vector<float> factors_, scales_;
  std::shared_ptr<void> block_;
};

// Calls visit(thread, index) for each index, with a thread number under `threads` that no other call is using.
template <typename Visit>
void Share(size_t threads, size_t begin, size_t end, Visit visit) {
  std::atomic<size_t> next{begin};
  ParallelFor(std::min(threads, end - begin), [&](size_t thread) {
    for (size_t index; (index = next++) < end;) visit(thread, index);
  });
}

template <typename Result>
void Check(Result& result) {
  if (result.error) throw std::runtime_error(result.error.release());
}

}  // namespace

struct Graph::State {
  Links links{us::index_config_t(kConnectivity)};
  Codes codes;
  Reservation room;
  size_t reserved = 0;

  // Returns the number of threads that there is now room for.
  size_t Reserve(const Vectors& vectors) {
    const size_t threads = ThreadCount(), held = links.capacity();
    const size_t capacity = vectors.count > held ? std::max(vectors.count, held + held / 2) : held;
    if (capacity > reserved) room = ragproof::Reserve(capacity, kBytesAMember);
    reserved = capacity;
    if (!links.try_reserve(us::index_limits_t(capacity, threads))) throw std::bad_alloc();
    codes.Reserve(capacity, vectors.dimensions);
    return threads;
  }
};

Graph::Graph() : state_(std::make_unique<State>()) {}
Graph::~Graph() = default;

void Graph::Extend(const Vectors& vectors) {
  Codes& codes = state_->codes;
  // USearch links a member on its upper levels first, and then clears its lower lists. Members that found it in between
  // would be cut off for good, so the few with an upper level are linked alone.
  std::shared_mutex linking;
  Share(state_->Reserve(vectors), state_->links.size(), vectors.count, [&](size_t thread, size_t row) {
    std::vector<int8_t> values;
    const Code code = codes.Encode(vectors.Row(row), values);
    std::unique_lock alone(linking, std::defer_lock);
    std::shared_lock together(linking, std::defer_lock);
    const auto keep = [&](auto member) {
      const auto slot = static_cast<uint32_t>(member.slot);
      codes.Put(slot, code);
      state_->links.level_of(slot) > 0 ? alone.lock() : together.lock();
    };
    auto added =
        state_->links.add(static_cast<uint32_t>(row), code, codes, {kBuildEffort, thread}, keep, codes.Prefetcher());
    Check(added);
  });
}

std::vector<Matches> Graph::TopMatches(const Vectors& vectors, const Vectors& queries, size_t k, size_t effort) {
  const Isa& isa = ActiveIsa();
  const Codes& codes = state_->codes;
  const size_t candidates = k + k / 2 + 4;
  std::vector<Matches> matches(queries.count);
  Share(state_->Reserve(vectors), 0, queries.count, [&](size_t thread, size_t query) {
    std::vector<int8_t> values;
    auto found = state_->links.search(codes.Encode(queries.Row(query), values), candidates, codes,
                                      {effort, thread, false}, us::dummy_predicate_t{}, codes.Prefetcher());
    Check(found);
    TopK best(k);
    for (size_t i = 0; i < found.size(); ++i) {
      const uint32_t row = found[i].member.key;
      best.Offer({row, isa.dot(vectors.Row(row), queries.Row(query), vectors.dimensions)});
    }
    matches[query] = best.Sorted();
  });
  return matches;
}

std::vector<uint8_t> Graph::Save() const {
  std::vector<uint8_t> bytes;
  bytes.reserve(state_->links.serialized_length());
  auto saved = state_->links.save_to_stream([&](const void* data, size_t size) {
    bytes.insert(bytes.end(), static_cast<const uint8_t*>(data), static_cast<const uint8_t*>(data) + size);
    return true;
  });
  Check(saved);
  return bytes;
}

void Graph::Load(const uint8_t* bytes, size_t size, const Vectors& vectors) {
  CheckSavedGraph(bytes, size, vectors.count);
  auto loaded = state_->links.load_from_stream([&](void* data, size_t wanted) {
    if (wanted > size) return false;
    std::memcpy(data, bytes, wanted);
    bytes += wanted;
    size -= wanted;
    return true;
  });
  Check(loaded);
  Share(state_->Reserve(vectors), 0, vectors.count, [&](size_t, size_t slot) {
    const uint32_t row = state_->links.at(static_cast<uint32_t>(slot)).key;
    std::vector<int8_t> values;
    state_->codes.Put(slot, state_->codes.Encode(vectors.Row(row), values));
  });
}

}  // namespace ragproof

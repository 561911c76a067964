#include "index/graph.h"

#include <atomic>
#include <cstring>
#include <mutex>
#include <shared_mutex>
#include <usearch/index.hpp>

#include "base/budget.h"
#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "index/coder.h"
#include "index/walk.h"

namespace ragproof {
namespace {

namespace us = unum::usearch;

// A member's key is its row. Its slot is its place in the order of insertion, which threads make differ from that.
using Links = us::index_gt<float, uint32_t, uint32_t>;

// What USearch allocates for a member: about its lowest level's links.
constexpr size_t kBytesAMember = 320;

// The int8 copy of each member, by slot.
class Codes {
 public:
  void Reserve(size_t count, size_t dimensions) {
    if (count <= scales_.size()) return;
    coder_ = Coder(dimensions);
    width_ = coder_.width();
    auto larger = Allocate(count * width_);
    if (block_) std::memcpy(larger.get(), block_.get(), scales_.size() * width_);
    block_ = larger;
    scales_.resize(count);
  }

  const Coder& coder() const { return coder_; }
  Code Get(size_t slot) const { return {At(slot), scales_[slot]}; }

  void Put(size_t slot, Code code) {
    std::memcpy(At(slot), code.values, width_);
    scales_[slot] = code.scale;
  }

  // USearch's metric: between a query and a member, or between two members.
  template <typename Member>
  float operator()(const Code& query, const Member& member) const {
    return 1 - coder_.Dot(query, Get(get_slot(member)));
  }
  template <typename First, typename Second>
  float operator()(const First& first, const Second& second) const {
    return (*this)(Get(get_slot(first)), second);
  }

  auto Prefetcher() const {
    return [this](auto member, auto end) {
      for (; member != end; ++member) {
        usearch_prefetch_m(&scales_[get_slot(member)]);
        PrefetchBytes(At(get_slot(member)), width_);
      }
    };
  }

 private:
  int8_t* At(size_t slot) const { return static_cast<int8_t*>(block_.get()) + slot * width_; }

  Coder coder_{0};
  size_t width_ = 0;
  std::vector<float> scales_;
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
  State(Lengths lengths, size_t connectivity) : lengths(lengths), links(us::index_config_t(connectivity)) {}

  const Lengths lengths;
  Links links;
  Codes codes;
  Reservation room;
  size_t reserved = 0;
  // A member on the top level, once FindEntry has run.
  uint32_t entry_slot = 0;

  void FindEntry() {
    const auto is_top = [&] { return static_cast<size_t>(links.level_of(entry_slot)) == links.max_level(); };
    if (!is_top()) entry_slot = 0;
    while (!is_top()) ++entry_slot;
  }

  // What walk.h reads.
  size_t members() const { return links.size(); }
  size_t top_level() const { return links.max_level(); }
  uint32_t entry() const { return entry_slot; }
  size_t code_bytes() const { return codes.coder().width(); }
  const int8_t* CodeBytes(uint32_t slot) const { return codes.Get(slot).values; }
  Match Score(Code query, uint32_t slot) const { return {slot, codes.coder().Dot(query, codes.Get(slot))}; }

  void ReadLinks(uint32_t slot, size_t level, std::vector<uint32_t>& out) const {
    const auto neighbours = links.neighbors(slot, level);
    out.clear();
    for (auto link = neighbours.begin(); link != neighbours.end(); ++link) out.push_back(link.slot());
  }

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

  Code Encode(const Vectors& vectors, size_t row, std::vector<int8_t>& out) const {
    const float length = lengths == Lengths::kUnit ? 1 : LengthOf(vectors.Row(row), vectors.dimensions);
    const Code code = codes.coder().Encode(vectors.Row(row), out);
    return {code.values, code.scale / length};
  }
};

Graph::Graph(Lengths lengths, size_t connectivity) {
  Require(IsKnownConnectivity(connectivity), "Expected a connectivity from 2 to 32.");
  state_ = std::make_unique<State>(lengths, connectivity);
}

Graph::~Graph() = default;

void Graph::Extend(const Vectors& vectors, size_t end, size_t effort) {
  Require(end >= state_->links.size(), "Expected a row that is not linked yet.");
  Codes& codes = state_->codes;
  // USearch links a member on its upper levels first, and then clears its lower lists. Members that found it in between
  // would be cut off for good, so the few with an upper level are linked alone.
  std::shared_mutex linking;
  Share(state_->Reserve(vectors), state_->links.size(), end, [&](size_t thread, size_t row) {
    std::vector<int8_t> values;
    const Code code = state_->Encode(vectors, row, values);
    std::unique_lock alone(linking, std::defer_lock);
    std::shared_lock together(linking, std::defer_lock);
    const auto keep = [&](auto member) {
      const auto slot = static_cast<uint32_t>(member.slot);
      codes.Put(slot, code);
      state_->links.level_of(slot) > 0 ? alone.lock() : together.lock();
    };
    auto added = state_->links.add(static_cast<uint32_t>(row), code, codes, {effort, thread}, keep, codes.Prefetcher());
    Check(added);
  });
}

std::vector<Matches> Graph::TopMatches(const Vectors& vectors, const Vectors& queries, size_t k, size_t effort) {
  const Isa& isa = ActiveIsa();
  const Codes& codes = state_->codes;
  const size_t candidates = CandidatesFor(k);
  std::vector<Matches> matches(queries.count);
  if (state_->members() == 0) return matches;
  state_->FindEntry();
  ParallelFor(queries.count, [&](size_t query) {
    std::vector<int8_t> values;
    const Code code = codes.coder().Encode(queries.Row(query), values);
    const Matches found = Walk(*state_, code, std::max(effort, candidates), [](uint32_t) { return false; });
    TopK best(k);
    for (size_t i = 0; i < std::min(found.size(), candidates); ++i) {
      const uint32_t row = state_->links.at(found[i].row).key;
      best.Offer({row, isa.dot(vectors.Row(row), queries.Row(query), vectors.dimensions)});
    }
    matches[query] = best.Sorted();
  });
  return matches;
}

Tensor Graph::Save() const {
  const Tensor bytes(DataType::kUint8, {static_cast<int64_t>(state_->links.serialized_length())});
  size_t filled = 0;
  auto saved = state_->links.save_to_stream([&](const void* data, size_t size) {
    if (size > bytes.size() - filled) return false;
    std::memcpy(bytes.levels() + filled, data, size);
    filled += size;
    return true;
  });
  Check(saved);
  return bytes;
}

Tensor Graph::SaveCodes(size_t begin, size_t end) const {
  Require(begin <= end && end <= state_->links.size(), "Expected members that the graph holds.");
  const Coder& coder = state_->codes.coder();
  const Tensor bytes(DataType::kUint8, {static_cast<int64_t>((end - begin) * coder.stored_bytes())});
  for (size_t slot = begin; slot < end; ++slot) {
    const Code code = state_->codes.Get(slot);
    uint8_t* out = bytes.levels() + (slot - begin) * coder.stored_bytes();
    std::memcpy(out, code.values, coder.width());
    std::memcpy(out + coder.width(), &code.scale, sizeof code.scale);
  }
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
    state_->codes.Put(slot, state_->Encode(vectors, row, values));
  });
}

}  // namespace ragproof

#include "index/mapped_graph.h"

#include <cmath>
#include <cstring>

#include "index/walk.h"

namespace ragproof {
namespace {

constexpr char kDamaged[] = "the index is damaged. Make it again with \"ragproof index\".";
// A member's row and level.
constexpr size_t kMemberHead = sizeof(uint32_t) + sizeof(int16_t);

template <typename T>
T ValueAt(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// From a member's start to its list for a level.
size_t ListOffset(const GraphHeader& header, size_t level) {
  const size_t words = level == 0 ? 0 : 1 + header.base_connectivity + (level - 1) * (1 + header.connectivity);
  return kMemberHead + words * sizeof(uint32_t);
}

}  // namespace

MappedGraph::MappedGraph(const std::string& links, const std::string& codes, size_t count, size_t dimensions)
    : links_(links), codes_(codes), coder_(dimensions), starts_(count + 1) {
  if (codes_.size() != count * coder_.stored_bytes()) codes_.Fail(kDamaged);
  starts_[0] = sizeof header_ + count * sizeof(int16_t);
  Expect(starts_[0] <= links_.size());
  header_ = ValueAt<GraphHeader>(links_.bytes());
  Expect(header_.HasKnownConnectivity() && header_.members == count && header_.entry < count);
  for (size_t slot = 0; slot < count; ++slot) {
    const auto top = ValueAt<int16_t>(links_.bytes() + sizeof header_ + slot * sizeof(int16_t));
    Expect(top >= 0 && (slot != header_.entry || header_.top_level == static_cast<uint64_t>(top)));
    starts_[slot + 1] = starts_[slot] + ListOffset(header_, static_cast<size_t>(top) + 1);
  }
  Expect(starts_[count] == links_.size());
}

void MappedGraph::Expect(bool holds) const {
  if (!holds) links_.Fail(kDamaged);
}

void MappedGraph::CheckUnchanged() const {
  links_.CheckUnchanged();
  codes_.CheckUnchanged();
}

uint32_t MappedGraph::RowAt(uint32_t slot) const {
  const auto row = ValueAt<uint32_t>(links_.bytes() + starts_[slot]);
  Expect(row < header_.members);
  return row;
}

void MappedGraph::ReadLinks(uint32_t slot, size_t level, std::vector<uint32_t>& out) const {
  Expect(starts_[slot] + ListOffset(header_, level + 1) <= starts_[slot + 1]);
  const uint8_t* list = links_.bytes() + starts_[slot] + ListOffset(header_, level);
  const auto used = ValueAt<uint32_t>(list);
  Expect(used <= (level == 0 ? header_.base_connectivity : header_.connectivity));
  out.resize(used);
  for (uint32_t& link : out) {
    link = ValueAt<uint32_t>(list += sizeof(uint32_t));
    Expect(link < header_.members);
  }
}

Match MappedGraph::Score(Code query, uint32_t slot) const {
  const uint8_t* stored = CodeBytes(slot);
  const Code code{reinterpret_cast<const int8_t*>(stored), ValueAt<float>(stored + coder_.width())};
  const float score = coder_.Dot(query, code);
  if (!std::isfinite(score)) codes_.Fail(kDamaged);
  return {slot, score};
}

std::vector<uint32_t> MappedGraph::Candidates(const float* query, size_t wanted, size_t effort,
                                              uint32_t without) const {
  std::vector<int8_t> values;
  const Code code = coder_.Encode(query, values);
  const auto avoids = [&](uint32_t slot) { return without != kNoRow && RowAt(slot) == without; };
  std::vector<uint32_t> rows;
  for (Match match : Walk(*this, code, std::max(effort, wanted), avoids)) {
    if (rows.size() == wanted) break;
    if (const uint32_t row = RowAt(match.row); row != without) rows.push_back(row);
  }
  return rows;
}

}  // namespace ragproof

// The bytes are a header, each member's level, and the members. A member is its row, its level again, and for each
// level from 0 a count and a fixed number of slots.
#include "index/saved_graph.h"

#include <cstring>
#include <vector>

#include "base/check.h"

namespace ragproof {
namespace {

constexpr char kCutShort[] = "Expected a whole saved graph.", kDamaged[] = "The saved graph is damaged.";

struct Reader {
  const uint8_t* next;
  size_t left;

  template <typename T>
  T Take() {
    Require(left >= sizeof(T), kCutShort);
    T value;
    std::memcpy(&value, next, sizeof value);
    next += sizeof value;
    left -= sizeof value;
    return value;
  }
};

void CheckLinks(Reader& reader, size_t connectivity, int level, const std::vector<int16_t>& levels) {
  const size_t room = level == 0 ? 2 * connectivity : connectivity, used = reader.Take<uint32_t>();
  Require(used <= room, kDamaged);
  for (size_t i = 0; i < room; ++i) {
    const auto slot = reader.Take<uint32_t>();
    Require(i >= used || (slot < levels.size() && (level == 0 || levels[slot] >= level)), kDamaged);
  }
}

}  // namespace

GraphHeader ReadGraphHeader(const uint8_t* bytes, size_t size) { return Reader{bytes, size}.Take<GraphHeader>(); }

void CheckSavedGraph(const uint8_t* bytes, size_t size, size_t count) {
  Reader reader{bytes, size};
  const auto header = reader.Take<GraphHeader>();
  Require(header.HasKnownConnectivity(), kDamaged);
  Require(header.members == count, "The graph was built for another number of vectors.");
  std::vector<int16_t> levels(count);
  for (int16_t& level : levels) level = reader.Take<int16_t>();
  Require(count == 0 || (header.entry < count && header.top_level == static_cast<uint64_t>(levels[header.entry])),
          kDamaged);
  std::vector<bool> seen(count);
  for (int16_t top : levels) {
    const auto row = reader.Take<uint32_t>();
    Require(top >= 0 && reader.Take<int16_t>() == top && row < count && !seen[row], kDamaged);
    seen[row] = true;
    for (int level = 0; level <= top; ++level) CheckLinks(reader, header.connectivity, level, levels);
  }
  Require(reader.left == 0, kDamaged);
}

}  // namespace ragproof

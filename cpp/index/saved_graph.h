#pragma once

#include <cstddef>
#include <cstdint>

namespace ragproof {

// How many links a member has room for on each upper level, by default and at most. The lowest has twice as many.
constexpr size_t kConnectivity = 32;

constexpr bool IsKnownConnectivity(uint64_t connectivity) { return connectivity >= 2 && connectivity <= kConnectivity; }

struct GraphHeader {
  uint64_t members, connectivity, base_connectivity, top_level, entry;

  bool HasKnownConnectivity() const {
    return IsKnownConnectivity(connectivity) && base_connectivity == 2 * connectivity;
  }
};

// Nothing in it has been checked.
GraphHeader ReadGraphHeader(const uint8_t* bytes, size_t size);

// USearch follows whatever it loads. This throws unless the bytes are a graph of `count` rows that is safe to follow.
void CheckSavedGraph(const uint8_t* bytes, size_t size, size_t count);

}  // namespace ragproof

#pragma once

#include <cstddef>
#include <cstdint>

namespace ragproof {

// How many links a member of the graph has room for on each upper level. The lowest level has twice as many.
constexpr size_t kConnectivity = 32;

// USearch follows whatever it loads. This throws unless the bytes are a graph of `count` rows that is safe to follow.
void CheckSavedGraph(const uint8_t* bytes, size_t size, size_t count);

}  // namespace ragproof

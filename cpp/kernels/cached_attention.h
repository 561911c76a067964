#pragma once

#include "kernels/decoder.h"

namespace ragproof {

// Tokens' keys and values: [count, entry_width].
struct Entries {
  const float* values;
  size_t count;
};

// Causal attention of the newest tokens, over the cached ones and themselves. A row's result does not depend on how
// the tokens before it are divided between the two, so a prompt may be read in pieces of any length.
// queries, out: [newest.count, query_width].
void CachedAttention(const GroupedHeads& shape, const float* queries, Entries cached, Entries newest, float* out);

}  // namespace ragproof

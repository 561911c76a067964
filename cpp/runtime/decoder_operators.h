// The operators of ts/graph/decoder.ts. Each takes its number of rows from its inputs.
#pragma once

#include "runtime/call.h"

namespace ragproof {

// x, gain -> y
void RunRmsNorm(const Call& call);
// gates and values -> y
void RunSwiGlu(const Call& call);
// qkv, turns -> queries, entries
void RunRotary(const Call& call);
// queries, entries, cache, how many of the cache's rows are filled -> out
void RunCachedAttention(const Call& call);

}  // namespace ragproof

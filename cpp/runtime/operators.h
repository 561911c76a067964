#pragma once

#include "runtime/ort.h"

namespace ragproof {

// The domain "ragproof": the fused operators, as ts/graph/fuse.ts writes them.
OrtCustomOpDomain* FusedOperators();

}  // namespace ragproof

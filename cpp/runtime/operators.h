#pragma once

#include "runtime/ort.h"

namespace ragproof {

// The domain "ragproof": Linear, LayerNormGrad, Attention and AttentionGrad, as ts/graph/fuse.ts writes them.
OrtCustomOpDomain* FusedOperators();

}  // namespace ragproof

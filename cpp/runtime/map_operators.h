// The operators of ts/graph/fuse-maps.ts, on feature maps of [1, height, width, channels].
#pragma once

#include "runtime/call.h"

namespace ragproof {

// x, packed weights, bias?, residual?, gate? -> y
void RunConvolve(const Call& call);
// x, weights, bias?, residual?, gate? -> y
void RunDepthwise(const Call& call);
// windows, nothing, nothing, residual?, gate? -> y
void RunFold(const Call& call);
// x -> y
void RunPool(const Call& call);
// dy, x, nothing, residual?, gate? -> dx
void RunPoolGrad(const Call& call);
// x -> y
void RunActivation(const Call& call);
// dy, x -> dx
void RunActivationGrad(const Call& call);

}  // namespace ragproof

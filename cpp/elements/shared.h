// This folder holds each element's arithmetic, once. The CPU's kernels or their references call it, and so do the
// GPU's.
#pragma once

#if defined(__CUDACC__)
#define RAGPROOF_SHARED __host__ __device__
#else
#define RAGPROOF_SHARED
#endif

// Compiled once for each instruction set, with that set's flags and RAGPROOF_ISA as its name.
//
// Everything here has internal linkage, and no library function that the compiler might emit out of line is called.
// Otherwise the linker could pick this file's AVX-512 copy of it for the whole program.

#include "simd/isa.h"

#include <math.h>

#include <cstring>
#include <initializer_list>

// clang-format off
#if defined(RAGPROOF_PORTABLE)
#include "simd/vector_portable.h"
#elif defined(RAGPROOF_NEON)
#include "simd/vector_neon.h"
#else
#include "simd/vector_x86.h"
#endif
#include "simd/lanes.h"
#include "simd/loops_pixels.h"
#include "simd/loops_products.h"
#include "simd/loops_quantize.h"
#include "simd/loops_layers.h"
#include "simd/loops_maps.h"
#if defined(RAGPROOF_WORDS)
#include "simd/loops_words.h"
#endif
// clang-format on

namespace ragproof {

extern const Isa RAGPROOF_TABLE;
const Isa RAGPROOF_TABLE = {RAGPROOF_ISA, kTileRows, kPanelColumns, kNarrowSums,
                            // Pixels.
                            SignStep, AbsoluteSum, Blend, MixLevels, MixFloats, Transpose<uint8_t>, Transpose<float>,
                            // Products.
                            Dot, DotCodes, MultiplyFloats, MultiplyInt8,
#if defined(RAGPROOF_WORDS)
                            RoundRows, RoundColumns, MultiplyWords,
#else
                            nullptr, nullptr, nullptr,
#endif
                            Rotate, MeasureRow, Quantize, RoundingPower,
                            // Layers.
                            LayerNorm, LayerNormGrad, Activate, ActivateGrad, Softmax, SoftmaxGrad,
                            // Feature maps.
                            Rectify, SumProducts, KeepLarger, AddChosen,
                            // Peaks.
                            PeakFloats, PeakInt8};

}  // namespace ragproof

// Inner loops over pixels and their gradients. isa.h describes each.
#pragma once

namespace ragproof {
namespace {

float SignStep(const uint8_t* original, const float* gradient, size_t n, int step, int epsilon, uint8_t* current) {
  const I size = SplatInt(step), below = SplatInt(-epsilon), above = SplatInt(epsilon);
  return SumOver(n, [=](auto at) {
    const F g = at(gradient);
    const I centre = at(original);
    at.Put(Min(Max(Add(at(current), Downhill(g, size)), Add(centre, below)), Add(centre, above)), current);
    return Abs(g);
  });
}

float AbsoluteSum(const float* x, size_t n) {
  return SumOver(n, [=](auto at) { return Abs(at(x)); });
}

void Blend(float keep, float scale, const float* x, size_t n, float* y) {
  ForEachVector(n, [=](auto at) {
    at.Prefetch(x + kAhead);
    at.Put(Fma(Splat(keep), at(y), Mul(Splat(scale), at(x))), y);
  });
}

inline I AddTap(I sum, I level, int32_t weight) { return Add(sum, Mul(level, SplatInt(weight))); }
inline F AddTap(F sum, F value, float weight) { return Fma(value, Splat(weight), sum); }
inline I Finish(I sum) { return DropFraction(sum); }
inline F Finish(F sum) { return sum; }

template <typename Vector, typename Value, typename Weight>
inline void Mix(Vector start, const Value* rows, size_t stride, const Weight* weights, size_t taps, size_t n,
                Value* out) {
  size_t done = 0;
  for (; done + 4 * kLanes <= n; done += 4 * kLanes) {
    Vector sums[4] = {start, start, start, start};
    for (size_t tap = 0; tap < taps; ++tap) {
      RAGPROOF_UNROLL for (size_t i = 0; i < 4; ++i) {
        sums[i] = AddTap(sums[i], Whole{done + i * kLanes}(rows + tap * stride), weights[tap]);
      }
    }
    RAGPROOF_UNROLL for (size_t i = 0; i < 4; ++i) Whole{done + i * kLanes}.Put(Finish(sums[i]), out);
  }
  ForEachVector(n - done, [=](auto at) {
    Vector sum = start;
    for (size_t tap = 0; tap < taps; ++tap) sum = AddTap(sum, at(rows + tap * stride + done), weights[tap]);
    at.Put(Finish(sum), out + done);
  });
}

void MixLevels(const uint8_t* rows, size_t stride, const int32_t* weights, size_t taps, size_t n, uint8_t* out) {
  Mix(SplatInt(1 << (kWeightBits - 1)), rows, stride, weights, taps, n, out);
}

void MixFloats(const float* rows, size_t stride, const float* weights, size_t taps, size_t n, float* out) {
  Mix(Splat(0), rows, stride, weights, taps, n, out);
}

template <typename T>
void Transpose(const T* in, size_t in_stride, size_t rows, size_t columns, T* out, size_t out_stride) {
  constexpr size_t kSide = sizeof(T) == 1 ? kLevelBlock : kFloatBlock;
  if (rows < kSide || columns < kSide) {
    for (size_t row = 0; row < rows; ++row) {
      for (size_t column = 0; column < columns; ++column) out[column * out_stride + row] = in[row * in_stride + column];
    }
    return;
  }
  // The last block of each axis overlaps the one before it, in place of a ragged edge.
  for (size_t x = 0; x < columns; x += kSide) {
    const size_t column = Least(x, columns - kSide);
    for (size_t y = 0; y < rows; y += kSide) {
      const size_t row = Least(y, rows - kSide);
      TransposeBlock(in + row * in_stride + column, in_stride, out + column * out_stride + row, out_stride);
    }
  }
}

}  // namespace
}  // namespace ragproof

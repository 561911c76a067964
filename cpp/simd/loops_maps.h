// A convolutional network's loops over one pixel's channels. isa.h describes them.
#pragma once

namespace ragproof {
namespace {

void Rectify(const float* gate, size_t n, float* y) {
  ForEachVector(n, [=](auto at) { at.Put(IfLess(Splat(0), at(gate), at(y), Mul(at(y), Splat(0))), y); });
}

void SumProducts(const float* start, const float* const* a, const float* const* b, size_t pairs, size_t n, float* y) {
  ForEachVector(n, [=](auto at) {
    F sum = start ? at(start) : Splat(0);
    for (size_t pair = 0; pair < pairs; ++pair) sum = Fma(at(a[pair]), at(b[pair]), sum);
    at.Put(sum, y);
  });
}

void KeepLarger(const float* x, float tap, size_t n, float* largest, float* chosen) {
  ForEachVector(n, [=](auto at) {
    const F value = at(x), before = at(largest);
    // Times 0, a NaN stays, so that a pool does not hide it.
    at.Put(IfLess(before, value, value, Fma(value, Splat(0), before)), largest);
    at.Put(IfLess(before, value, Splat(tap), at(chosen)), chosen);
  });
}

void AddChosen(const float* x, const float* chosen, float tap, size_t n, float* y) {
  ForEachVector(n, [=](auto at) {
    at.Put(Add(at(y), IfLess(Abs(Sub(at(chosen), Splat(tap))), Splat(0.5f), at(x), Splat(0))), y);
  });
}

}  // namespace
}  // namespace ragproof

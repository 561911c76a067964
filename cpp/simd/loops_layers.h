// A transformer's row-wise layers, each beside its gradient. isa.h describes them.
#pragma once

namespace ragproof {
namespace {

struct Moments {
  F mean, inverse_deviation;
  F Normalize(F x) const { return Mul(Sub(x, mean), inverse_deviation); }
};

inline Moments MomentsOf(const float* x, size_t n, float epsilon) {
  const float count = static_cast<float>(n);
  const float sum = SumOver(n, [=](auto at) {
    at.Prefetch(x + kAhead);
    return at(x);
  });
  const F mean = Splat(sum / count);
  const float variance = SumOver(n, [=](auto at) { return Mul(Sub(at(x), mean), Sub(at(x), mean)); }) / count;
  return {mean, Splat(1 / sqrtf(variance + epsilon))};
}

void LayerNorm(const float* x, const float* gain, const float* shift, size_t n, float epsilon, float* y) {
  const Moments moments = MomentsOf(x, n, epsilon);
  ForEachVector(n, [=](auto at) { at.Put(Fma(moments.Normalize(at(x)), at(gain), at(shift)), y); });
}

void LayerNormGrad(const float* dy, const float* x, const float* gain, size_t n, float epsilon, float* dx) {
  const Moments moments = MomentsOf(x, n, epsilon);
  const float count = static_cast<float>(n);
  const auto scaled = [=](auto at) { return Mul(at(dy), at(gain)); };
  const F mean = Splat(SumOver(n, scaled) / count);
  const F along = Splat(SumOver(n, [=](auto at) { return Mul(scaled(at), moments.Normalize(at(x))); }) / count);
  ForEachVector(n, [=](auto at) {
    at.Prefetch(dy + n);
    at.Put(Mul(Sub(scaled(at), Fma(moments.Normalize(at(x)), along, mean)), moments.inverse_deviation), dx);
  });
}

// Good to about 2e-7. The argument is held within ±40, so that no product further on is a slow subnormal number.
inline F Exp(F x) {
  x = Min(Splat(40), Max(Splat(-40), x));
  const I whole = Round(Mul(x, Splat(1.44269504f)));
  const F n = ToFloat(whole);
  const F r = Fma(n, Splat(2.12194440e-4f), Fma(n, Splat(-0.693359375f), x));
  F series = Splat(1.f / 720);
  for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = Fma(series, r, Splat(term));
  return Mul(series, PowerOfTwo(whole));
}

// Each activation is x * gate(x).
struct Gate {
  F value, slope;
};

inline Gate Logistic(F negated, F inner_slope) {
  const F value = Div(Splat(1), Add(Splat(1), Exp(negated)));
  return {value, Mul(Mul(value, Sub(Splat(1), value)), inner_slope)};
}

// The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun.
inline Gate Normal(F x) {
  const F t = Div(Splat(1), Fma(Abs(x), Splat(0.3275911f * 0.70710678f), Splat(1)));
  const F bell = Exp(Mul(Mul(x, x), Splat(-0.5f)));
  F series = Splat(1.061405429f);
  for (float term : {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f}) series = Fma(series, t, Splat(term));
  const F erf = CopySign(Sub(Splat(1), Mul(Mul(series, t), bell)), x);
  return {Fma(erf, Splat(0.5f), Splat(0.5f)), Mul(bell, Splat(0.39894228f))};
}

template <typename Use>
inline void WithGate(Activation kind, Use use) {
  constexpr float kLinear = 2 * 0.79788456f, kCubic = kLinear * 0.044715f, kQuick = 1.702f;
  switch (kind) {
    case Activation::kGelu:
      return use([](F x) { return Normal(x); });
    case Activation::kGeluTanh:
      return use([](F x) {
        const F square = Mul(x, x);
        return Logistic(Mul(x, Fma(square, Splat(-kCubic), Splat(-kLinear))),
                        Fma(square, Splat(3 * kCubic), Splat(kLinear)));
      });
    case Activation::kQuickGelu:
      return use([](F x) { return Logistic(Mul(x, Splat(-kQuick)), Splat(kQuick)); });
    case Activation::kSilu:
      return use([](F x) { return Logistic(Mul(x, Splat(-1)), Splat(1)); });
    case Activation::kNone:
      return use([](F) { return Gate{Splat(1), Splat(0)}; });
  }
}

void Activate(Activation kind, const float* x, size_t n, float* y) {
  WithGate(kind, [=](auto gate) {
    ForEachVector(n, [=](auto at) {
      at.Prefetch(x + kAhead);
      at.Put(Mul(at(x), gate(at(x)).value), y);
    });
  });
}

void ActivateGrad(Activation kind, const float* dy, const float* x, size_t n, float* dx) {
  WithGate(kind, [=](auto gate) {
    ForEachVector(n, [=](auto at) {
      at.Prefetch(x + kAhead);
      at.Prefetch(dy + kAhead);
      const Gate g = gate(at(x));
      at.Put(Mul(at(dy), Fma(at(x), g.slope, g.value)), dx);
    });
  });
}

void Softmax(float scale, size_t n, float* x) {
  const float first = x[0];
  F most = Splat(first);
  ForEachVector(n, [&](auto at) { most = Max(most, at(x, first)); });
  const F offset = Splat(-scale * MaxLanes(most));
  const float total = SumOver(n, [=](auto at) {
    const F weight = Exp(Fma(at(x), Splat(scale), offset));
    at.Put(weight, x);
    return weight;
  });
  const F inverse = Splat(1 / total);
  ForEachVector(n, [=](auto at) { at.Put(Mul(at(x), inverse), x); });
}

void SoftmaxGrad(float scale, const float* p, size_t n, float* dp) {
  const F mean = Splat(Dot(p, dp, n));
  ForEachVector(n, [=](auto at) { at.Put(Mul(Mul(at(p), Splat(scale)), Sub(at(dp), mean)), dp); });
}

}  // namespace
}  // namespace ragproof

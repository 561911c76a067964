// Checked conversions from JavaScript values. Each throws a TypeError that names the argument.
#pragma once

#include <napi.h>

#include <cmath>
#include <string>
#include <vector>

namespace ragproof::binding {

[[noreturn]] inline void Expected(Napi::Env env, const std::string& what, const char* name) {
  throw Napi::TypeError::New(env, "Expected " + what + " for " + name + ".");
}

inline double Real(Napi::Value value, const char* name) {
  if (!value.IsNumber() || !std::isfinite(value.As<Napi::Number>().DoubleValue()))
    Expected(value.Env(), "a finite number", name);
  return value.As<Napi::Number>().DoubleValue();
}

inline size_t Whole(Napi::Value value, const char* name, size_t most = (size_t{1} << 53) - 1) {
  const double number = Real(value, name);
  if (number < 0 || number > static_cast<double>(most) || number != std::floor(number)) {
    Expected(value.Env(), "a whole number from 0 to " + std::to_string(most), name);
  }
  return static_cast<size_t>(number);
}

inline bool Flag(Napi::Value value, const char* name) {
  if (!value.IsBoolean()) Expected(value.Env(), "true or false", name);
  return value.As<Napi::Boolean>();
}

inline std::string Text(Napi::Value value, const char* name) {
  if (!value.IsString()) Expected(value.Env(), "a string", name);
  return value.As<Napi::String>();
}

inline Napi::Object Record(Napi::Value value, const char* name) {
  if (!value.IsObject()) Expected(value.Env(), "an object", name);
  return value.As<Napi::Object>();
}

template <typename Convert>
auto List(Napi::Value value, const char* name, Convert convert) {
  if (!value.IsArray()) Expected(value.Env(), "an array", name);
  const auto array = value.As<Napi::Array>();
  std::vector<decltype(convert(value, name))> items;
  for (uint32_t i = 0; i < array.Length(); ++i) items.push_back(convert(array.Get(i), name));
  return items;
}

}  // namespace ragproof::binding

#include "arguments.h"

#include <cmath>
#include <limits>
#include <utility>

namespace ragproof::binding {
namespace {

// Room for over a million row numbers or tensors.
constexpr size_t kMostArgumentBytes = size_t{128} << 20;
// The longest path that any system takes.
constexpr size_t kLongestText = 32767;

thread_local size_t bytes_left = 0;

}  // namespace

Allowance::Allowance() : outer_(std::exchange(bytes_left, kMostArgumentBytes)) {}
Allowance::~Allowance() { bytes_left = outer_; }

void Allowance::Spend(Napi::Env env, size_t bytes, const char* name) {
  if (bytes > bytes_left) Expected(env, "fewer items in one call", name);
  bytes_left -= bytes;
}

void Expected(Napi::Env env, const std::string& what, const char* name) {
  throw Napi::TypeError::New(env, "Expected " + what + " for " + name + ".");
}

double Real(Napi::Value value, const char* name) {
  if (!value.IsNumber() || !std::isfinite(value.As<Napi::Number>().DoubleValue()))
    Expected(value.Env(), "a finite number", name);
  return value.As<Napi::Number>().DoubleValue();
}

float Single(Napi::Value value, const char* name) {
  const double number = Real(value, name);
  if (std::abs(number) > std::numeric_limits<float>::max()) Expected(value.Env(), "a number that float32 holds", name);
  return static_cast<float>(number);
}

size_t Whole(Napi::Value value, const char* name, size_t most) {
  const double number = Real(value, name);
  if (number < 0 || number > static_cast<double>(most) || number != std::floor(number)) {
    Expected(value.Env(), "a whole number from 0 to " + std::to_string(most), name);
  }
  return static_cast<size_t>(number);
}

bool Flag(Napi::Value value, const char* name) {
  if (!value.IsBoolean()) Expected(value.Env(), "true or false", name);
  return value.As<Napi::Boolean>();
}

std::string Text(Napi::Value value, const char* name) {
  size_t length;
  if (napi_get_value_string_utf16(value.Env(), value, nullptr, 0, &length) != napi_ok || length > kLongestText) {
    Expected(value.Env(), "a string of at most " + std::to_string(kLongestText) + " characters", name);
  }
  std::string text = value.As<Napi::String>();
  if (text.find('\0') != std::string::npos) Expected(value.Env(), "a string with no null character", name);
  Allowance::Spend(value.Env(), text.size(), name);
  return text;
}

Record::Record(Napi::Value value, const char* name) : object_(value) {
  if (!value.IsObject()) Expected(value.Env(), "an object", name);
}

Napi::Value Record::Get(const char* key) const {
  napi_value field;
  if (napi_get_named_property(Env(), object_, key, &field) != napi_ok) throw Pending{};
  return {Env(), field};
}

Napi::Value ItemAt(Napi::Value array, uint32_t index) {
  napi_value item;
  if (napi_get_element(array.Env(), array, index, &item) != napi_ok) throw Pending{};
  return {array.Env(), item};
}

}  // namespace ragproof::binding

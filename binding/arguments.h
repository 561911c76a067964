// Checked conversions from JavaScript values. Each throws a TypeError that names the argument.
//
// Reading a field or an item may run a getter, which can do anything. So each result is a copy that JavaScript cannot
// reach, and no pointer into a JavaScript value is held across a read.
#pragma once

#include <napi.h>

#include <string>
#include <vector>

namespace ragproof::binding {

// A getter threw, or its thread is ending. What it threw stays with the engine: looking at it could run more code.
struct Pending {};

// Bounds what one call's arguments may take once they are converted: lists that repeat one long list are small in
// JavaScript. It lasts for a call, and a getter's own calls get one each.
class Allowance {
 public:
  Allowance();
  ~Allowance();
  static void Spend(Napi::Env env, size_t bytes, const char* name);

 private:
  size_t outer_;
};

[[noreturn]] void Expected(Napi::Env env, const std::string& what, const char* name);

double Real(Napi::Value value, const char* name);
// One that is still finite as a float32.
float Single(Napi::Value value, const char* name);
size_t Whole(Napi::Value value, const char* name, size_t most = (size_t{1} << 53) - 1);
bool Flag(Napi::Value value, const char* name);
// A name or a path.
std::string Text(Napi::Value value, const char* name);

class Record {
 public:
  Record(Napi::Value value, const char* name);
  Napi::Value Get(const char* key) const;
  Napi::Env Env() const { return object_.Env(); }

 private:
  Napi::Value object_;
};

Napi::Value ItemAt(Napi::Value array, uint32_t index);

template <typename Convert>
auto List(Napi::Value value, const char* name, Convert convert) {
  using Item = decltype(convert(value, name));
  // About what the engine and the heap keep for each item besides.
  constexpr size_t kOverhead = 64;
  if (!value.IsArray()) Expected(value.Env(), "an array", name);
  const uint32_t length = value.As<Napi::Array>().Length();
  Allowance::Spend(value.Env(), length * (sizeof(Item) + kOverhead), name);
  std::vector<Item> items;
  for (uint32_t i = 0; i < length; ++i) items.push_back(convert(ItemAt(value, i), name));
  return items;
}

}  // namespace ragproof::binding

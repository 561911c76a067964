// Runs native work off the event loop, and settles a promise with its result.
#pragma once

#include <functional>

#include "handle.h"
#include "index/top_k.h"

namespace ragproof::binding {

inline Napi::Value ToJs(Napi::Env env, std::monostate) { return env.Undefined(); }
inline Napi::Value ToJs(Napi::Env env, double number) { return Napi::Number::New(env, number); }
inline Napi::Value ToJs(Napi::Env env, const Tensor& tensor) { return Handle(env, tensor); }
inline Napi::Value ToJs(Napi::Env env, const std::shared_ptr<Session>& session) { return Handle(env, session); }
inline Napi::Value ToJs(Napi::Env env, const std::shared_ptr<Gpu>& gpu) { return Handle(env, gpu); }

inline Napi::Value ToJs(Napi::Env env, const Matches& matches) {
  auto rows = Napi::Uint32Array::New(env, matches.size());
  auto scores = Napi::Float32Array::New(env, matches.size());
  for (size_t i = 0; i < matches.size(); ++i) {
    rows[i] = matches[i].row;
    scores[i] = matches[i].score;
  }
  auto object = Napi::Object::New(env);
  object["rows"] = rows;
  object["scores"] = scores;
  return object;
}

template <typename T>
Napi::Value ToJs(Napi::Env env, const std::vector<T>& items) {
  auto array = Napi::Array::New(env, items.size());
  for (uint32_t i = 0; i < items.size(); ++i) array[i] = ToJs(env, items[i]);
  return array;
}

// Makes the JavaScript value, back on the calling thread.
using Result = std::function<Napi::Value(Napi::Env)>;

Napi::Value Start(Napi::Env env, std::function<Result()> work);

// `work` must capture by value, and touch no JavaScript value.
template <typename Work>
Napi::Value Promise(const Napi::CallbackInfo& info, Work work) {
  return Start(info.Env(), [work = std::move(work)]() -> Result {
    return [result = work()](Napi::Env env) { return ToJs(env, result); };
  });
}

}  // namespace ragproof::binding

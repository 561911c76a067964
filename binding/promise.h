// Runs native work off the event loop, and settles a promise with its result.
#pragma once

#include <cstring>
#include <optional>

#include "handle.h"
#include "index/top_k.h"

namespace ragproof::binding {

inline Napi::Value ToJs(Napi::Env env, std::monostate) { return env.Undefined(); }
inline Napi::Value ToJs(Napi::Env env, double number) { return Napi::Number::New(env, number); }
inline Napi::Value ToJs(Napi::Env env, const Tensor& tensor) { return Handle(env, tensor); }
inline Napi::Value ToJs(Napi::Env env, const std::shared_ptr<Session>& session) { return Handle(env, session); }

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

template <typename Work>
class Worker : public Napi::AsyncWorker {
 public:
  Worker(Napi::Env env, Work work) : AsyncWorker(env, "ragproof"), work_(std::move(work)), deferred_(env) {}
  Napi::Promise promise() const { return deferred_.Promise(); }

 private:
  void Execute() override { result_ = work_(); }
  void OnOK() override { deferred_.Resolve(ToJs(Env(), *result_)); }
  void OnError(const Napi::Error& error) override { deferred_.Reject(error.Value()); }

  Work work_;
  Napi::Promise::Deferred deferred_;
  std::optional<std::invoke_result_t<Work>> result_;
};

// `work` must capture by value, and touch no JavaScript value.
template <typename Work>
Napi::Value Promise(const Napi::CallbackInfo& info, Work work) {
  auto* worker = new Worker<Work>(info.Env(), std::move(work));
  const Napi::Promise promise = worker->promise();
  worker->Queue();
  return promise;
}

}  // namespace ragproof::binding

#include "promise.h"

#include "base/memory.h"

namespace ragproof::binding {
namespace {

class Worker : public Napi::AsyncWorker {
 public:
  Worker(Napi::Env env, std::function<Result()> work)
      : AsyncWorker(env, "ragproof"), work_(std::move(work)), deferred_(env) {}
  Napi::Promise promise() const { return deferred_.Promise(); }

 private:
  void Execute() override {
    // An empty message would count as success.
    constexpr char kUnnamed[] = "The native code failed, and gave no reason.";
    try {
      result_ = work_();
    } catch (const std::bad_alloc&) {
      SetError("Not enough memory: the system refused more. Use smaller inputs.");
    } catch (const std::exception& error) {
      SetError(*error.what() ? error.what() : kUnnamed);
    } catch (...) {
      SetError(kUnnamed);
    }
    Scratch::ReleaseLarge();
  }

  void OnOK() override {
    Napi::Value value;
    try {
      value = result_(Env());
    } catch (const Napi::Error& error) {
      return OnError(error);
    }
    deferred_.Resolve(value);
  }

  void OnError(const Napi::Error& error) override { deferred_.Reject(error.Value()); }

  std::function<Result()> work_;
  Napi::Promise::Deferred deferred_;
  Result result_;
};

}  // namespace

Napi::Value Start(Napi::Env env, std::function<Result()> work) {
  auto* worker = new Worker(env, std::move(work));
  const Napi::Promise promise = worker->promise();
  worker->Queue();
  return promise;
}

}  // namespace ragproof::binding

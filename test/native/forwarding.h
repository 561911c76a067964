#pragma once

#include "cuda/emulator.h"

namespace ragproof::cuda {

// The emulator, for a test to change one of its calls.
class Forwarding : public Backend {
 public:
  std::string Name() const override { return inner_->Name(); }
  Memory Room() override { return inner_->Room(); }
  void* Stream() override { return inner_->Stream(); }
  void* Allocate(size_t bytes) override { return inner_->Allocate(bytes); }
  void Free(void* block) noexcept override { inner_->Free(block); }
  void Upload(const void* host, size_t bytes, void* device) override { inner_->Upload(host, bytes, device); }
  void Download(const void* device, size_t bytes, void* host) override { inner_->Download(device, bytes, host); }
  void Zero(void* device, size_t bytes) override { inner_->Zero(device, bytes); }
  void Launch(const AnyGrid& grid) override { inner_->Launch(grid); }
  void Finish() override { inner_->Finish(); }

 private:
  std::shared_ptr<Backend> inner_ = Emulate({});
};

}  // namespace ragproof::cuda
